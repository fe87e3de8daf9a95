package slurm

import (
	"os/exec"
	"strings"
	"testing"
)

func FuzzWordsStayText(f *testing.F) {
	for _, word := range []string{"", "a b", `it's "so"`, "$(false) `false` ; *", "line\n#SBATCH --x", "衝突\\", "\xff", "~"} {
		f.Add(word)
	}
	f.Fuzz(func(t *testing.T, word string) {
		if strings.ContainsRune(word, 0) {
			t.Skip("no argument has a NUL")
		}
		script, err := (&Job{Name: "test", Tasks: 1, Command: []string{"printf", "[%s]", word, "end"}}).Script()
		if err != nil {
			t.Fatal(err)
		}
		if printed, err := exec.Command("sh", "-c", script).Output(); err != nil || string(printed) != "["+word+"][end]" {
			t.Fatalf("%q came out as %q, %v", word, printed, err)
		}
	})
}

func TestDirective(t *testing.T) {
	for option, want := range map[string]string{
		"exclusive":          "#SBATCH --exclusive",
		"--partition=online": "#SBATCH --partition=online",
		`comment=a "b" #c\`:  `#SBATCH --comment="a \"b\" #c\\"`,
		"comment=a\nfalse":   "",
		"-p online":          "",
		"partition online":   "",
	} {
		if got, err := Directive(option); got != want || (err == nil) != (want != "") {
			t.Errorf("%q gave %q, %v", option, got, err)
		}
	}
}
