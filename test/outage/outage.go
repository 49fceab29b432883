// Package outage cuts a proxy's clients off from the server behind it, without a word.
package outage

import (
	"net/http"
	"sync"
)

// Line carries requests and their answers, open watches included. The zero value is a line that works.
type Line struct{ cut sync.RWMutex }

// Cut makes all traffic hang, with no connection closed, until mend is called. Nothing is lost.
func (l *Line) Cut() (mend func()) {
	l.cut.Lock()
	return sync.OnceFunc(l.cut.Unlock)
}

// Carry lets the server answer a request over the line.
func (l *Line) Carry(w http.ResponseWriter, r *http.Request, server http.Handler) {
	l.await()
	server.ServeHTTP(writer{w, l}, r)
}

func (l *Line) await() {
	l.cut.RLock()
	defer l.cut.RUnlock()
}

type writer struct {
	http.ResponseWriter

	line *Line
}

func (w writer) Write(data []byte) (int, error) {
	w.line.await()
	return w.ResponseWriter.Write(data)
}

// Unwrap lets a proxy flush.
func (w writer) Unwrap() http.ResponseWriter { return w.ResponseWriter }
