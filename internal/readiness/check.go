package readiness

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/client-go/util/jsonpath"
)

// Check is one comparison of a field of an object's status with a value, in the
// form that Helm's HIP-0025 gives it: {.phase} == Done.
type Check struct {
	text, path, operator, value string
}

var (
	checkForm = regexp.MustCompile(`^\{\s*([^{}]+?)\s*\}\s*(==|!=|<=|>=|<|>)\s*([^=<>\s].*)$`)
	statusDot = regexp.MustCompile(`^\$?\.?(status\.)?`)
)

// ParseChecks reads a JSON list of checks, or one alone.
func ParseChecks(list string) ([]Check, error) {
	texts := []string{list}
	if strings.HasPrefix(list, "[") && json.Unmarshal([]byte(list), &texts) != nil {
		return nil, errors.New(`it is not a JSON list of strings; write it as ["{.phase} == Done"]`)
	}
	var checks []Check
	for _, text := range texts {
		check, err := parseCheck(strings.TrimSpace(text))
		if err != nil {
			return nil, err
		}
		checks = append(checks, check)
	}
	return checks, nil
}

func parseCheck(text string) (Check, error) {
	parts := checkForm.FindStringSubmatch(text)
	if parts == nil {
		return Check{}, fmt.Errorf("%q is not a check; write {.field} of the status, one of == != < <= > >=, and a value", text)
	}
	c := Check{text: text, path: "{." + statusDot.ReplaceAllString(parts[1], "") + "}", operator: parts[2], value: parts[3]}
	if n := len(c.value); n > 1 && c.value[0] == c.value[n-1] && strings.ContainsAny(c.value[:1], `"'`) {
		c.value = c.value[1 : n-1]
	} else if strings.Contains(c.value, "{.") {
		return Check{}, fmt.Errorf(`%q has two paths; a check compares one field with a value, and several go in a JSON list`, text)
	}
	if err := checkPath(c.path); err != nil {
		return Check{}, fmt.Errorf("%q has a bad path (%w); write it as for kubectl -o jsonpath", text, err)
	}
	if _, isNumber := number(c.value); !isNumber && c.orders() {
		return Check{}, fmt.Errorf("%q orders by a value that is not a number; use == or !=", text)
	}
	return c, nil
}

// checkPath refuses the keywords of a template, such as range, which need not
// even fail cleanly.
func checkPath(path string) error {
	parsed, err := jsonpath.Parse("", path)
	if err != nil {
		return err
	}
	steps, _ := parsed.Root.Nodes[0].(*jsonpath.ListNode)
	if slices.ContainsFunc(steps.Nodes, func(step jsonpath.Node) bool { return step.Type() == jsonpath.NodeIdentifier }) {
		return errors.New("it has a word that no dot comes before")
	}
	return nil
}

func (c Check) String() string { return c.text }

// find returns the values at the check's path.
func (c Check) find(status map[string]any) (found []any) {
	// A JSONPath keeps state while it runs, so each search has its own.
	path := jsonpath.New("").AllowMissingKeys(true)
	if path.Parse(c.path) != nil {
		return nil
	}
	results, _ := path.FindResults(status) // a path that does not fit finds nothing
	for _, value := range slices.Concat(results...) {
		if value.IsValid() && value.Interface() != nil {
			found = append(found, value.Interface())
		}
	}
	return found
}

// matches reports whether any value at the path passes. A missing one does not,
// whatever the operator.
func (c Check) matches(status map[string]any) bool {
	return slices.ContainsFunc(c.find(status), c.passes)
}

func (c Check) passes(value any) bool {
	text := fmt.Sprint(value)
	have, haveNumber := number(text)
	want, wantNumber := number(c.value)
	if _, isText := value.(string); haveNumber && wantNumber && (c.orders() || !isText) { // version "1.10" is not 1.1
		operators := map[int][]string{-1: {"<", "<=", "!="}, 0: {"==", "<=", ">="}, 1: {">", ">=", "!="}}
		return slices.Contains(operators[cmp.Compare(have, want)], c.operator)
	}
	// Conditions say "True" where JSON says true.
	isBool := strings.EqualFold(text, "true") || strings.EqualFold(text, "false")
	equal := text == c.value || isBool && strings.EqualFold(text, c.value)
	return !c.orders() && equal == (c.operator == "==")
}

func (c Check) orders() bool { return c.operator != "==" && c.operator != "!=" }

// describe gives the check together with what it finds.
func (c Check) describe(status map[string]any) string {
	found := c.find(status)
	if len(found) == 0 {
		return c.text + " (it is not set)"
	}
	return fmt.Sprintf("%s (it is %s)", c.text, strings.TrimSpace(fmt.Sprintln(found...)))
}

func number(text string) (float64, bool) {
	n, err := strconv.ParseFloat(text, 64)
	return n, err == nil && strings.ContainsAny(text, "0123456789") // not "NaN" or "Inf"
}
