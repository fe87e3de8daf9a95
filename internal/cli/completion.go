package cli

import (
	"cmp"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
	"github.com/spf13/cobra"
)

// CompleteCommand is the first argument with which a shell asks what may come next.
const CompleteCommand = cobra.ShellCompRequestCmd

// CompletionCommand is "completion".
type CompletionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"One of ${enum}."`
}

// Run carries the command out.
func (c *CompletionCommand) Run(p *Program) error {
	root := &cobra.Command{Use: p.Name}
	switch c.Shell {
	case "zsh":
		return root.GenZshCompletion(os.Stdout)
	case "fish":
		return root.GenFishCompletion(os.Stdout, true)
	}
	return root.GenBashCompletionV2(os.Stdout, true)
}

// Complete answers a shell. Kong has no completion, so its grammar is mirrored for Cobra's.
func (p *Program) Complete(grammar *kong.Node) error {
	root := p.mirror(grammar)
	root.CompletionOptions.DisableDefaultCmd = true
	root.SetHelpCommand(&cobra.Command{Hidden: true})
	root.SetArgs(p.Args)
	return root.Execute()
}

func (p *Program) mirror(node *kong.Node) *cobra.Command {
	command := &cobra.Command{Use: node.Name, Short: node.Help, Hidden: node.Hidden, Run: func(*cobra.Command, []string) {}}
	for _, child := range node.Children {
		command.AddCommand(p.mirror(child))
	}
	flags := command.PersistentFlags()
	for _, flag := range node.Flags {
		switch {
		case flag.Hidden:
			continue
		case flag.IsBool():
			flags.Bool(flag.Name, false, flag.Help)
			continue
		case flag.IsCumulative():
			flags.StringArray(flag.Name, nil, flag.Help)
		default:
			flags.String(flag.Name, "", flag.Help)
		}
		_ = command.RegisterFlagCompletionFunc(flag.Name, func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
			return p.candidates(flag.Value, typed)
		}) // the flag exists, and has no function yet
	}
	command.ValidArgsFunction = func(_ *cobra.Command, before []string, typed string) ([]string, cobra.ShellCompDirective) {
		if last := len(node.Positional) - 1; len(before) <= last || last >= 0 && node.Positional[last].IsCumulative() {
			return p.candidates(node.Positional[min(len(before), last)], typed)
		}
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return command
}

// candidates returns the words that a value may be, of those that begin as typed. Without any, the shell may offer files.
// The tag completes has the words, or stands for the program's workflows or devices.
func (p *Program) candidates(value *kong.Value, typed string) ([]string, cobra.ShellCompDirective) {
	var words []string
	otherwise := cobra.ShellCompDirectiveNoFileComp
	switch choices := cmp.Or(value.Enum, value.Tag.Get("completes")); choices {
	case "":
		return nil, cobra.ShellCompDirectiveDefault
	case "workflows":
		words, otherwise = slices.Sorted(maps.Keys(p.Workflows)), cobra.ShellCompDirectiveDefault
	case "devices":
		words = slices.Sorted(maps.Keys(p.Workflows))
		for _, device := range p.Devices {
			words = append(words, device.Name)
		}
	default:
		words = strings.Split(choices, ",")
	}
	return slices.DeleteFunc(words, func(word string) bool { return !strings.HasPrefix(word, typed) }), otherwise
}
