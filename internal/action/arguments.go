package action

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/progressive-helm/progressive-helm/internal/cli"
)

// commandLine is what the inputs come to.
type commandLine struct {
	args []string
	// unused names the inputs that are for other commands. One step may choose its command
	// by an expression, so they are no error.
	unused []string
}

// neverIgnored are the inputs that restrict a command. A command that lacks them is refused.
var neverIgnored = []string{"offline", "revision", "dry-run", "unless-paused"}

// commaLists are the inputs whose flag takes a whole list at once.
var commaLists = []string{"steps", "optional-deps", "upgrade-shared"}

// commandLine makes the arguments for a command. An input that is a file's content is
// replaced by the path that files gives for it.
func (in *inputs) commandLine(command cli.Command, known []input, files map[string]string) commandLine {
	line := commandLine{args: []string{command.Name}}
	takesRevision := slices.Contains(command.Arguments, "[REVISION]")
	for _, k := range known {
		if k.flag == "" || in.text(k.name) == "" || k.name == "revision" && takesRevision {
			continue
		}
		flag, has := flagOf(command, k.flag)
		switch path, isFile := files[k.name]; {
		case !has && slices.Contains(neverIgnored, k.name) && (k.name == "revision" || in.on(k.name)):
			in.refuse("%s does not take the %s input", command.Name, k.name).Try("drop it, or choose another command")
		case !has:
			line.unused = append(line.unused, k.name)
		case isFile && flag.Repeatable:
			line.add(flag, `"`+strings.ReplaceAll(path, `"`, `""`)+`"`) // a comma would split it
		case isFile:
			line.add(flag, path)
		case flag.Switch:
			line.add(flag, strconv.FormatBool(in.on(k.name)))
		case flag.Repeatable:
			in.checkAssignments(k.name)
			line.add(flag, in.items(k.name)...)
		case slices.Contains(commaLists, k.name):
			line.add(flag, strings.Join(in.items(k.name), ","))
		default:
			line.add(flag, in.text(k.name))
		}
	}

	line.args = append(line.args, "--")
	for _, argument := range command.Arguments {
		name := strings.ToLower(strings.Trim(argument, "[]"))
		if value := in.text(name); value != "" {
			line.args = append(line.args, value)
		} else if !strings.HasPrefix(argument, "[") {
			in.refuse("%s needs the %s input", command.Name, name).Try("add it under `with:`, or as %s", inputPrefix+argument)
		}
	}
	return line
}

func (line *commandLine) add(flag cli.Flag, values ...string) {
	for _, value := range values {
		line.args = append(line.args, "--"+flag.Name+"="+value)
	}
}

var (
	oddKey       = regexp.MustCompile(`^[-"']|^[^=]*\s=`)
	oddSecondKey = regexp.MustCompile(`[^\\],\s+[\w.\[\]-]+=`)
	quotedValue  = regexp.MustCompile(`^[^=]*=(".*"|'.*')$`)
)

// checkAssignments refuses what was typed as if for a shell. Helm would take its quotes and
// spaces for part of a key or a value, and deploy without a word.
func (in *inputs) checkAssignments(name string) {
	if !strings.HasPrefix(name, "set") {
		return
	}
	plain := name == "set" || name == "set-string" || name == "set-file"
	for i, item := range in.items(name) {
		switch {
		case oddKey.MatchString(item), plain && oddSecondKey.MatchString(item):
			in.refuse("item %d of the %s input has a dash, a quote or a space around a key", i+1, name).Try("write key=value, one a line")
		case plain && quotedValue.MatchString(item):
			in.refuse("item %d of the %s input has quotes, which would become part of the value", i+1, name).
				Try("drop them, as no shell reads this; to keep them, use set-literal")
		}
	}
}

// command returns the one that the inputs name, or else deploy and a problem.
func (in *inputs) command(commands []cli.Command) cli.Command {
	command, exists := commandNamed(commands, in.setting("command"))
	if !exists {
		in.refuse("there is no command %q", in.text("command")).Try("use %s", ownInputs[0].description)
		command, _ = commandNamed(commands, "deploy")
	}
	return command
}
