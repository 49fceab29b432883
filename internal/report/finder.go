package report

import (
	"hash/maphash"
	"math/bits"
	"strings"
)

// A long text is known by overlapping pieces. So an excerpt of it is found too, and a search
// takes no longer for many texts, or long ones, than for a few.
const (
	pieceLength = 32
	pieceStride = 8
)

var seed = maphash.MakeSeed()

// span is a part of a text, in bytes.
type span struct{ from, to int }

// finder finds known texts within others, however they are folded, quoted or coloured.
type finder struct {
	pieces map[uint64]struct{}
	// lengths has a bit for the length of each text that is shorter than a piece, by how it begins.
	lengths map[string]uint32
	// literal lists those of which too little is left once they are squeezed.
	literal map[string]bool
}

func (f *finder) add(text string) {
	if f.pieces == nil {
		f.pieces, f.lengths, f.literal = map[uint64]struct{}{}, map[string]uint32{}, map[string]bool{}
	}
	switch squeezed := squeeze(text, func(int) {}); {
	case len(squeezed) >= pieceLength:
		for at := 0; at < len(squeezed); at += pieceStride {
			f.pieces[maphash.String(seed, squeezed[min(at, len(squeezed)-pieceLength):][:pieceLength])] = struct{}{}
		}
	case len(squeezed) >= ShortestSecret:
		f.pieces[maphash.String(seed, squeezed)] = struct{}{}
		f.lengths[squeezed[:ShortestSecret]] |= 1 << len(squeezed)
	case len(strings.TrimSpace(text)) >= ShortestSecret:
		f.literal[strings.TrimSpace(text)] = true
	}
}

// find returns every match. They may overlap.
func (f *finder) find(text string) (found []span) {
	origin := make([]int, 0, len(text))
	squeezed := squeeze(text, func(at int) { origin = append(origin, at) })
	for i := 0; i+ShortestSecret <= len(squeezed); i++ {
		if n := f.longestAt(squeezed[i:]); n > 0 {
			found = append(found, span{origin[i], origin[i+n-1] + 1})
		}
	}
	for literal := range f.literal {
		for end := len(text); strings.Contains(text[:end], literal); end-- {
			end = strings.LastIndex(text[:end], literal) + len(literal)
			found = append(found, span{end - len(literal), end})
		}
	}
	return found
}

// longestAt returns the length of the longest piece with which the text begins, or 0.
func (f *finder) longestAt(text string) int {
	for lengths := uint64(f.lengths[text[:ShortestSecret]]) | 1<<pieceLength; lengths != 0; {
		n := bits.Len64(lengths) - 1
		lengths &^= 1 << n
		if n > len(text) {
			continue
		}
		if _, known := f.pieces[maphash.String(seed, text[:n])]; known {
			return n
		}
	}
	return 0
}

// squeeze drops white space, backslashes, and what a view would drop: control characters and
// terminal sequences. It tells kept where each remaining byte was.
func squeeze(text string, kept func(at int)) string {
	var sequences [][]int
	if strings.Contains(text, "\x1b") {
		sequences = escapeSequence.FindAllStringIndex(text, -1)
	}
	squeezed := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		if len(sequences) > 0 && sequences[0][0] == i {
			i, sequences = sequences[0][1]-1, sequences[1:]
		} else if b := text[i]; b > ' ' && b != '\\' && b != 0x7f {
			squeezed = append(squeezed, b)
			kept(i)
		}
	}
	return string(squeezed)
}
