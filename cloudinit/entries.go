package cloudinit

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/providerkit/providerkit/internal/jinja"
	"github.com/providerkit/providerkit/internal/yamltree"
)

// A spoiler is an entry of a list on which cloud-init gives up the list, other documents' entries included.
type spoiler struct {
	line             int
	rule, cause, fix string
}

// spoilers finds those of a cloud-config. It passes over a line whose jinja does more than fill in a value.
func (d *document) spoilers() []spoiler {
	var found []spoiler
	for _, key := range []string{"bootcmd", "runcmd", "write_files"} {
		if n := d.tree.Get(key); !n.Null() && n.Kind != yamltree.List && !jinja.Tokens.MatchString(n.Text) {
			found = append(found, spoiler{n.Line, "not-a-list", key + " is not a list, so cloud-init makes nothing of it", `start each entry with "- "`})
		}
	}
	for _, key := range []string{"bootcmd", "runcmd"} {
		for _, command := range items(d.tree.Get(key)) {
			const fix = "put the command in quotes"
			if command.Kind == yamltree.Map {
				found = append(found, spoiler{command.Line, "command-is-map", "a colon and a space make this command a map, and cloud-init then runs none of " + key, fix})
			} else if booleanOrNumber(command) {
				found = append(found, spoiler{command.Line, "command-not-text", "this command is a boolean or a number, and cloud-init then runs none of " + key, fix})
			}
		}
	}
	for _, file := range items(d.tree.Get("write_files")) {
		const rule, stops = "file-entry", ", and cloud-init stops writing files there"
		if content := file.Get("content"); file.Kind != yamltree.Map {
			found = append(found, spoiler{file.Line, rule, "this entry of write_files is not a map" + stops, `start it with "- path:"`})
		} else if content != nil && (content.Kind != yamltree.Scalar || booleanOrNumber(content)) {
			found = append(found, spoiler{content.Line, rule, "this file's content is not text" + stops, `put it in quotes, or under "content: |"`})
		}
	}
	if len(found) == 0 {
		return nil
	}
	shaped := map[int]bool{}
	for _, p := range d.pieces {
		shaped[p.Line] = shaped[p.Line] || p.Kind != jinja.Text && p.Variable() == ""
	}
	return slices.DeleteFunc(found, func(s spoiler) bool { return shaped[s.line] })
}

func items(list *yamltree.Node) []*yamltree.Node {
	if list == nil {
		return nil
	}
	return list.Items
}

var decimal = regexp.MustCompile(`^[-+]?(0|[1-9][0-9]*)(\.[0-9]+)?$`)

func booleanOrNumber(n *yamltree.Node) bool {
	if n.Kind != yamltree.Scalar || n.Style != yamltree.Plain || n.Tag != "" {
		return false
	}
	_, boolean := n.Boolean()
	return boolean || decimal.MatchString(n.Text)
}

func isTrue(n *yamltree.Node) bool {
	if n == nil {
		return false
	}
	value, _ := n.Boolean()
	return value
}

var exitCommand = regexp.MustCompile(`^exit( +(\d+|\$\?))?$`)

// exitLine returns the line of an entry under key that ends by leaving the shell, or 0. All entries share one.
// An exit that reports a failure counts only at the very end, since an if may span entries.
func (d *document) exitLine(key string) int {
	commands := items(d.tree.Get(key))
	for i, command := range commands {
		text := strings.TrimRight(command.Text, " \n")
		last := text[strings.LastIndexByte(text, '\n')+1:]
		if d.before && (last == "exit" || last == "exit 0") || i+1 == len(commands) && exitCommand.MatchString(last) {
			return command.Line
		}
	}
	return 0
}

// checkExits refuses an exit that would skip a later document's commands.
func checkExits(docs []*document, single bool) error {
	for _, key := range []string{"bootcmd", "runcmd"} {
		var next *document
		for _, doc := range slices.Backward(docs) {
			if line := doc.exitLine(key); line > 0 && next != nil {
				return doc.fault(line, fmt.Errorf("all of %s is one script, so this exit would skip the commands of %s; remove it", key, next.name))
			}
			unseen := doc.opaque != nil || doc.kind == mimeKind || doc.kind == otherKind
			if unseen || len(items(doc.tree.Get(key))) > 0 || single && doc.kind == scriptKind && key == "runcmd" {
				next = doc
			}
		}
	}
	return nil
}
