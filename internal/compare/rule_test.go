package compare

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/plan"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// answers reads a tally such as "15x200 5x500", in which the status 0 is no answer.
func answers(text string) report.Answers {
	return lists.Map(strings.Fields(text), func(field string) report.Answer {
		count, status, _ := strings.Cut(field, "x")
		var a report.Answer
		a.Count, _ = strconv.Atoi(count)
		a.Status, _ = strconv.Atoi(status)
		return a
	})
}

func TestTheRule(t *testing.T) {
	root, promised := plan.Request{}, plan.Request{Promised: true}
	for _, tc := range []struct {
		request plan.Request
		// old has a comma between two pods.
		old, new, want string
	}{
		{root, "20x200", "20x200", "passed"},
		{root, "20x404,20x404", "20x404", "passed"},
		{root, "20x200", "20x500", "failed"},
		{root, "20x200", "20x0", "failed"},
		{root, "20x404", "20x503", "failed"},
		{root, "40x200", "30x200 10x500", "failed"},
		{root, "20x200", "15x200 5x500", "warned in doubt"},
		{root, "100x200", "99x200 1x0", "warned in doubt"},
		{root, "15x200 5x500", "15x200 5x500", "passed"},
		{root, "20x200,17x200 3x500", "17x200 3x500", "passed"},
		{root, "10x200 10x500", "20x200", "passed"},
		{root, "50x200 50x500", "100x500", "failed"},
		{root, "9000x200 1000x500", "8700x200 1300x500", "warned in doubt"},

		{root, "20x200", "17x200 3x409", "warned in doubt"},
		{root, "20x200", "20x302", "warned"},
		{root, "20x200", "20x404", "warned"},
		{root, "20x404", "20x200", "warned"},
		{root, "5x200 15x429", "12x200 8x429", "passed"},
		{promised, "20x200", "20x404", "failed"},
		{promised, "20x401", "20x404", "failed"},
		{promised, "20x404", "20x404", "passed"},
		{promised, "20x404", "20x500", "failed"},
		{promised, "20x200", "20x403", "warned"},

		{root, "20x500", "20x500", "skipped"},
		{root, "20x0,20x0", "20x200", "skipped"},
		{root, "20x200,20x503", "20x503", "skipped"},
		{root, "20x200,20x429", "20x200", "skipped"},
		{root, "20x200,5x200 15x500", "20x500", "skipped"},
		{plan.Request{Baseline: answers("20x200")}, "", "20x500", "failed"},

		{plan.Request{Check: &plan.Check{}}, "", "10x200 10x204", "passed"},
		{plan.Request{Check: &plan.Check{}}, "", "19x200 1x500", "failed"},
		{plan.Request{Check: &plan.Check{}}, "", "20x302", "failed"},
		{plan.Request{Check: &plan.Check{}}, "", "20x0", "failed"},
		{plan.Request{Check: &plan.Check{Status: 503}}, "", "20x503", "passed"},
		{plan.Request{Check: &plan.Check{Status: 401}}, "", "20x200", "failed"},
	} {
		v := judge(tc.request, tally{new: answers(tc.new), old: lists.Map(strings.Split(tc.old, ","), answers)}, oneSeries)
		assert.Equal(t, tc.want, fmt.Sprint(v.result, map[bool]string{true: " in doubt"}[v.inDoubt]), "%+v", tc)
	}
}

func TestFishersTest(t *testing.T) {
	assert.InDelta(t, 1.0/70, fisher(4, 4, 0, 4), 1e-12, "the lady who tasted tea")
	assert.InDelta(t, 17.0/70, fisher(3, 4, 1, 4), 1e-12)
	assert.InDelta(t, 1, fisher(0, 20, 7, 20), 1e-12)
}

func TestErrorLines(t *testing.T) {
	const old = `2030/01/01 10:00:00 [error] 7#7: *1 open() "/favicon.ico" failed, client: 10.0.0.1
Mon Jan  1 10:00:00 ERROR job 3f2a-77 timed out`
	for line, isNew := range map[string]bool{
		`2030/02/03 11:22:33 [error] 21#21: *98 open() "/favicon.ico" failed, client: 127.0.0.1`: false,
		`Tue Feb 12 11:00:00 ERROR job 9c-1 timed out`:                                           false,
		`GET /errors 200`: false,
		`{"level":"info","error":null,"msg":"done"}`:  false,
		`level=info err=<nil> msg=done`:               false,
		`ERROR job 3f2a-77 lost its database`:         true,
		`{"level":"error","msg":"no such column"}`:    true,
		`E0101 10:00:00.000000 1 main.go:1] no lease`: true,
		`java.lang.NullPointerException`:              true,
		`TypeError: x is not a function`:              true,
	} {
		assert.Equal(t, isNew, ErrorLines(line, old) != nil, line)
	}
	assert.Equal(t, []string{"panic: 1", "fatal: 1"}, ErrorLines("panic: 1\nok\npanic: 22\nfatal: 1\n"))
}
