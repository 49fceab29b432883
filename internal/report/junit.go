package report

import (
	"encoding/xml"
	"fmt"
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

// JUnit has a case for each run of a test or a gate, and one for the rollout as a whole,
// so that a release that fails before any test is not shown as green.
func JUnit(r Report) (string, error) {
	suite := junitSuite{Name: r.Namespace + "/" + r.Release, Time: r.Seconds}
	for _, t := range r.Tests {
		c := junitCase{Class: r.Release + "." + t.Name, Name: "step " + t.Step, Time: t.Seconds}
		if t.Reach == Steered {
			c.Name += " against " + t.Against()
		}
		suite.add(c, t.Result, junitDetail{Message: t.Note, Type: TestFailed, Text: t.Log})
	}
	for _, g := range r.Gates {
		c := junitCase{Class: r.Release + "." + g.Name, Name: "gate at step " + when(g.Step, g.Layer), Time: g.Seconds}
		suite.add(c, g.Result, junitDetail{Message: g.Note, Type: GateFailed, Text: g.Measured()})
	}

	rollout := junitCase{Class: r.Release, Name: "rollout", Time: r.Seconds, Output: r.Summary}
	if c := r.Cause; c != nil {
		suite.add(rollout, Fail, junitDetail{Message: c.Message, Type: c.Code, Text: c.Log})
	} else {
		suite.add(rollout, Pass, junitDetail{Text: r.Summary})
	}

	data, err := xml.MarshalIndent(junitSuites{Suite: suite}, "", "  ")
	return fmt.Sprintf("%s%s\n", xml.Header, data), err
}

// add counts a case. The detail is as it would be for a failure.
func (s *junitSuite) add(c junitCase, result Result, detail junitDetail) {
	switch result {
	case Fail:
		c.Failure = &detail
		s.Failures++
	case Skip, Planned, Stopped:
		c.Skipped = &junitDetail{Message: detail.Message}
		s.Skipped++
	default:
		c.Output = detail.Text
	}
	s.Cases = append(s.Cases, c)
	s.Tests++
}
