package plan

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// ParseDuration reads 90s or 5m, and takes a bare number for seconds.
func ParseDuration(text string) (time.Duration, error) {
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	d, err := time.ParseDuration(strings.ToLower(text))
	if err != nil || d < 0 {
		return 0, errors.New("use a duration such as 90s or 5m, or a number of seconds")
	}
	return d, nil
}

// DefaultTimeout is that of --timeout.
const DefaultTimeout = "5m"

// ParseTimeout is ParseDuration for a time in which something must be done.
func ParseTimeout(text string) (time.Duration, error) {
	d, err := ParseDuration(text)
	if err == nil && d == 0 {
		return 0, errors.New("nothing can finish in no time; use a duration such as 5m")
	}
	return d, err
}

var isoDuration = regexp.MustCompile(`^(?:p(?:(\d{1,3})d)?(?:t|$))?((?:[\d.]+h)?(?:[\d.]+m)?(?:[\d.]+s)?)$`)

// parseKraneTimeout reads an ISO 8601 duration, or just its time part.
func parseKraneTimeout(text string) (time.Duration, error) {
	const day = 24 * time.Hour
	if parts := isoDuration.FindStringSubmatch(strings.ToLower(text)); parts != nil {
		days, _ := strconv.Atoi(parts[1])
		d, err := time.ParseDuration("0s" + parts[2])
		d += time.Duration(days) * day
		if err == nil && d > 0 && d <= day {
			return d, nil
		}
	}
	return 0, errors.New("use a duration such as 90s, 1h30m or PT2M, above 0 and at most 24 hours")
}
