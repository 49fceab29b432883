package action

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/progressive-helm/progressive-helm/internal/github"
	"github.com/progressive-helm/progressive-helm/internal/plan"
)

// reporting returns what GitHub is to be told.
func (in *inputs) reporting() github.Options {
	o := github.Options{
		Token: in.text("token"), Comment: in.on("comment"), Status: in.on("status"), Check: in.on("check"),
		Environment: in.text("deployment"), Name: in.text("status-name"),
	}
	switch strings.ToLower(o.Environment) {
	case "true":
		in.refuse("the deployment input is true").Try("name the environment, as in `deployment: staging`")
		fallthrough
	case "false":
		o.Environment = ""
	}
	var err error
	if o.Timeout, err = plan.ParseTimeout(in.setting("report-timeout")); err != nil {
		in.refuse("the report-timeout input is %q", in.text("report-timeout")).Try("%v", err)
		o.Timeout = 10 * time.Second // for the report of this very problem
	}
	return o
}

var fullSHA = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)

// overrideRun returns the run with the commit and the pull request that the inputs name.
func (in *inputs) overrideRun(run github.Run) github.Run {
	if commit := strings.ToLower(in.text("commit")); fullSHA.MatchString(commit) {
		run.Commit = commit
	} else if commit != "" {
		in.refuse("the commit input is %q", commit).Try("give a commit's full SHA")
	}
	text := in.text("pull-request")
	if number, err := strconv.Atoi(strings.TrimPrefix(text, "#")); err == nil && number > 0 {
		run.PullRequest = number
	} else if text != "" {
		in.refuse("the pull-request input is %q", text).Try("give a pull request's number")
	}
	return run
}
