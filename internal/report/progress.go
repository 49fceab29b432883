package report

import (
	"fmt"
	"io"
	"sync"
	"time"
)

// In a log, a wait is mentioned only once it has lasted a while, and repeated
// now and then so that the run does not look dead.
const (
	quietFor  = 3 * time.Second
	heartbeat = 30 * time.Second
)

// Style is what the output can show.
type Style struct {
	Color bool
	// Width is a terminal's width in columns. It is 0 for a log, whose lines are
	// never rewritten.
	Width int
}

type color string

const (
	plain  color = ""
	bold   color = "1"
	dim    color = "2"
	red    color = "31"
	green  color = "32"
	yellow color = "33"
)

func (s Style) paint(c color, text string) string {
	if !s.Color || c == plain {
		return text
	}
	return "\x1b[" + string(c) + "m" + text + "\x1b[0m"
}

// Progress tells what a run is doing, a line for each thing that happens. It is
// safe for concurrent use, and a failed write never disturbs the run.
type Progress struct {
	Secrets *Secrets

	out   io.Writer
	style Style
	now   func() time.Time
	start time.Time

	mu       sync.Mutex
	lastLine time.Time
	status   string // the wait last shown
	// said records when each wait since the last other line was logged. Layers that run at
	// once take turns at it.
	said map[string]time.Time
}

// NewProgress starts the clock that the lines show.
func NewProgress(out io.Writer, style Style) *Progress {
	now := time.Now()
	return &Progress{Secrets: &Secrets{}, out: out, style: style, now: time.Now, start: now, lastLine: now, said: map[string]time.Time{}}
}

// Heading announces a phase of the run.
func (p *Progress) Heading(format string, args ...any) { p.line(bold, "▸ ", format, args) }

// Info states a fact.
func (p *Progress) Info(format string, args ...any) { p.line(plain, "  · ", format, args) }

// Good says that something succeeded.
func (p *Progress) Good(format string, args ...any) { p.line(green, "  ✓ ", format, args) }

// Bad says that something failed.
func (p *Progress) Bad(format string, args ...any) { p.line(red, "  ✗ ", format, args) }

// Quote shows foreign text, such as a pod's log.
func (p *Progress) Quote(text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.write(indent("          │ ", p.Secrets.Redact(text)))
}

// Write quotes what a library prints.
func (p *Progress) Write(text []byte) (int, error) {
	p.Quote(string(text))
	return len(text), nil
}

// Waiting says what the run is waiting for. Call it as often as is convenient:
// a terminal shows it in place, and a log only now and then.
func (p *Progress) Waiting(status string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	said, known := p.said[status]
	if p.style.Width == 0 && (p.now().Sub(p.lastLine) < quietFor || known && p.now().Sub(said) < heartbeat) {
		return
	}
	if p.style.Width > 0 && known && status != p.status && p.now().Sub(p.lastLine) < quietFor {
		return
	}
	p.said[status] = p.now()
	line := p.clock() + "  … " + inertLine(p.Secrets.Redact(status))
	if p.style.Width == 0 {
		p.write(p.style.paint(dim, line) + "\n")
	} else {
		// A line that wraps could not be rewritten.
		if runes := []rune(line); len(runes) >= p.style.Width {
			line = string(runes[:max(p.style.Width-2, 0)]) + "…"
		}
		p.write(p.style.paint(dim, line))
	}
	p.status = status
}

func (p *Progress) line(c color, mark, format string, args []any) {
	text := inertLine(p.Secrets.Redact(fmt.Sprintf(format, args...)))
	p.mu.Lock()
	defer p.mu.Unlock()
	clear(p.said)
	p.write(p.style.paint(dim, p.clock()) + p.style.paint(c, mark+text) + "\n")
}

func (p *Progress) clearStatus() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.write("")
}

func (p *Progress) clock() string {
	seconds := int(p.now().Sub(p.start).Seconds())
	return fmt.Sprintf("%2d:%02d ", seconds/60, seconds%60)
}

func (p *Progress) write(text string) {
	if p.style.Width > 0 && p.status != "" {
		text = "\r\x1b[K" + text
	}
	_, _ = io.WriteString(p.out, text)
	p.status, p.lastLine = "", p.now()
}
