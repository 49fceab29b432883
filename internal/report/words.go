package report

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Took gives the span's length as people say it.
func (s Span) Took() string {
	switch {
	case s.Seconds < 10:
		return fmt.Sprintf("%.1f s", s.Seconds)
	case s.Seconds < 120:
		return fmt.Sprintf("%.0f s", s.Seconds)
	case s.Seconds >= 2*3600:
		return fmt.Sprintf("%d h %d min", int(s.Seconds)/3600, int(s.Seconds)/60%60)
	default:
		d := time.Duration(s.Seconds) * time.Second
		return fmt.Sprintf("%d min %d s", int(d.Minutes()), int(d.Seconds())%60)
	}
}

// Count puts a number before a regular noun: "1 pod", "2 pods".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Some lists names, and only counts those after the tenth.
func Some(names []string) string {
	const most = 10
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

// StepInWords spells out a step that is a bare number, which a reader would take for the step's place in the list.
func StepInWords(step string) string {
	if n, err := strconv.Atoi(step); err == nil {
		return Count(n, "new pod")
	}
	return step
}
