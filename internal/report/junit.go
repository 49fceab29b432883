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

// JUnit has a case for each run of a test, and one for the rollout as a whole,
// so that a release that fails before any test is not shown as green.
func JUnit(r Report) (string, error) {
	suite := junitSuite{Name: r.Namespace + "/" + r.Release, Time: r.Seconds}
	for _, t := range r.Tests {
		c := junitCase{Class: r.Release + "." + t.Name, Name: "step " + t.Step, Time: t.Seconds}
		switch t.Result {
		case Fail:
			c.Failure = &junitDetail{Message: t.Note, Type: TestFailed, Text: t.Log}
			suite.Failures++
		case Skip, Planned:
			c.Skipped = &junitDetail{Message: t.Note}
			suite.Skipped++
		default:
			c.Output = t.Log
		}
		if t.Reach == Steered {
			c.Name += " against " + t.Against()
		}
		suite.Cases = append(suite.Cases, c)
	}

	rollout := junitCase{Class: r.Release, Name: "rollout", Time: r.Seconds, Output: r.Summary}
	if c := r.Cause; c != nil {
		rollout.Failure = &junitDetail{Message: c.Message, Type: c.Code, Text: c.Log}
		suite.Failures++
	}
	suite.Cases = append(suite.Cases, rollout)
	suite.Tests = len(suite.Cases)

	data, err := xml.MarshalIndent(junitSuites{Suite: suite}, "", "  ")
	return fmt.Sprintf("%s%s\n", xml.Header, data), err
}
