package report

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"strings"
)

type junitSuites struct {
	XMLName xml.Name   `xml:"testsuites"`
	Suite   junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Skipped  int         `xml:"skipped,attr"`
	Time     float64     `xml:"time,attr"`
	Cases    []junitCase `xml:"testcase"`

	// taken counts the cases of each class and name.
	taken map[[2]string]int
}

type junitCase struct {
	Class   string       `xml:"classname,attr"`
	Name    string       `xml:"name,attr"`
	Time    float64      `xml:"time,attr"`
	Failure *junitDetail `xml:"failure"`
	Skipped *junitDetail `xml:"skipped"`
	Output  string       `xml:"system-out,omitempty"`
}

type junitDetail struct {
	Message string `xml:"message,attr"`
	Type    Code   `xml:"type,attr,omitempty"`
	Text    string `xml:",chardata"`
}

// JUnit has a case for each run of a test, a gate or a request, a skipped one for each untested step, and one for
// the rollout as a whole, so that a release that fails before any test is not shown as green. A CI
// system follows a case by its name, so a name has nothing that differs from run to run.
func JUnit(r Report) (string, error) {
	suite := junitSuite{Name: r.Namespace + "/" + r.Release, Time: r.Seconds, taken: map[[2]string]int{}}
	for _, t := range r.Tests {
		c := junitCase{Class: r.Release + "." + cmp.Or(t.GenerateName, t.Name), Name: "step " + when(t.Step, t.Layer), Time: t.Seconds}
		if t.Reach == Steered || t.OldConfig != nil {
			c.Output = "against " + t.Against() + "\n"
		}
		suite.add(c, t.Result, junitDetail{Message: t.Note, Type: TestFailed, Text: t.Log})
	}
	for _, g := range r.Gates {
		c := junitCase{Class: r.Release + "." + g.Name, Name: "gate at step " + when(g.Step, g.Layer), Time: g.Seconds}
		suite.add(c, g.Result, junitDetail{Message: g.Note, Type: GateFailed, Text: g.Measured()})
	}
	for _, q := range r.Requests {
		suite.addRequest(r, q)
	}
	for _, layer := range r.Layers {
		if len(r.Layers) == 1 {
			layer.Name = ""
		}
		for _, s := range layer.untestedSteps() {
			suite.add(junitCase{Class: r.Release, Name: "tests of step " + when(s.Step, layer.Name)}, Skip, junitDetail{Message: "untested: " + s.Note})
		}
	}

	rollout := junitCase{Class: r.Release, Name: "rollout", Time: r.Seconds, Output: rolloutOutput(r)}
	if c := r.Cause; c != nil {
		suite.add(rollout, Fail, junitDetail{Message: c.Message, Type: c.Code, Text: c.Log})
	} else {
		suite.add(rollout, Pass, junitDetail{})
	}

	data, err := xml.MarshalIndent(junitSuites{Suite: suite}, "", "  ")
	return fmt.Sprintf("%s%s\n", xml.Header, data), err
}

func (s *junitSuite) addRequest(r Report, q Request) {
	name := strings.TrimSuffix(fmt.Sprintf("%s of GET %s", q.Kind, q.Path), " of GET ")
	c := junitCase{Class: r.Release + "." + q.Resource, Name: name + " at step " + when(q.Step, q.Layer), Time: q.Seconds}
	detail := junitDetail{Message: q.Says() + ": " + q.Note, Text: strings.TrimSpace(q.Answered() + "\n" + q.Note)}
	result := q.Result
	switch result {
	case Warned:
		result = Pass
	case Fail:
		detail.Message, detail.Type = q.Answered(), map[RequestKind]Code{Comparison: ComparisonFailed, Check: CheckFailed}[q.Kind]
	}
	s.add(c, result, detail)
}

// rolloutOutput is the verdict, with what a rollback has not undone.
func rolloutOutput(r Report) string {
	lines := []string{r.Summary}
	for _, left := range r.leftInPlace() {
		lines = append(lines, "Left in place: "+left)
	}
	for _, j := range r.jobsWithLogs() {
		lines = append(lines, r.logTitle(j)+":", j.Log)
	}
	for _, e := range r.NewErrors {
		lines = append(append(lines, e.title()+":"), e.Lines...)
	}
	return strings.Join(lines, "\n")
}

// add counts a case, and numbers it if its name is taken. The detail is as it would be for a failure.
func (s *junitSuite) add(c junitCase, result Result, detail junitDetail) {
	name := [2]string{c.Class, c.Name}
	if s.taken[name]++; s.taken[name] > 1 {
		c.Name += fmt.Sprintf(" (%d)", s.taken[name])
	}
	switch result {
	case Fail:
		c.Failure = &detail
		s.Failures++
	case Skip, Planned, Stopped, Warned:
		c.Skipped = &junitDetail{Message: detail.Message}
		s.Skipped++
	default:
		c.Output += detail.Text
	}
	s.Cases = append(s.Cases, c)
	s.Tests++
}
