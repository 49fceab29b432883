package action

import (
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

// neverIgnored are the inputs that hold a command back. One that lacks them is refused.
var neverIgnored = []string{"offline", "revision", "dry-run"}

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
			line.add(flag, in.lines(k.name)...)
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

// command returns the one that the inputs name, or else deploy and a problem.
func (in *inputs) command(commands []cli.Command) cli.Command {
	named := func(name string) int {
		return slices.IndexFunc(commands, func(c cli.Command) bool { return strings.EqualFold(c.Name, name) })
	}
	i := named(in.setting("command"))
	if i < 0 {
		in.refuse("there is no command %q", in.text("command")).Try("use %s", ownInputs[0].description)
		i = named("deploy")
	}
	return commands[i]
}
