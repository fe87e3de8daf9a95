package jobs_test

import (
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/driftline-dpl/driftline/internal/refdata"
)

// remoteJob lists files of the folder far by URLs that have the secret, and returns the arguments for them.
func (s *site) remoteJob(secret string, names ...string) []string {
	var list strings.Builder
	for _, name := range names {
		list.WriteString("far://user:" + secret + "@host/" + name + "?token=" + secret + "." + secret + ".x\n")
	}
	s.write("list", list.String(), "fetch", "#!/bin/sh\ncase $1 in *token=sesame*) ;; *) exit 1;; esac\nname=${1##*/}\nexec cp \"far/${name%%\\?*}\" \"$2\"\n")
	return []string{"words", "--input=list", "--output=out", "--set=word-reader.copy-command=KEY=" + secret + " ./fetch ?src ?dst",
		"--set=word-reader.copy-retries=0", "--set=obeyer.login=" + secret, "--set=obeyer.server=https://user:" + secret + "@host/"}
}

func TestSecretsAreInNoOutputAndMayBeRenewed(t *testing.T) {
	t.Parallel()
	s := newFarm(t)
	s.write("far/a.words", "word", "far/b.words", "damage")
	submit := func(secret string) *process {
		return s.queue(append([]string{"jobs", "submit"}, s.remoteJob(secret, "a.words", "b.words", "late.words")...)...)
	}
	shown := submit("sesame1").wait(0) + s.work("one").wait(3, "1 of 3 files completed, 1 damaged, 1 set aside") + s.queue("jobs", "status", "--json").wait(0)
	s.write("far/late.words", "word")
	shown += s.queue("jobs", "retry").wait(0) + s.work("one").wait(3, "2 of 3 files completed") + submit("sesame2").wait(0, "queued 0 of 3")
	expect(t, "folders", strings.Join(s.folders("out"), " "), "a b late")
	s.check(fs.WalkDir(os.DirFS(s.path("out")), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && strings.Contains(string(refdata.ReadFile(t, s.path("out/"+name))), "sesame") {
			t.Errorf("%s has a secret", name)
		}
		return err
	}))
	if strings.Contains(shown, "sesame") {
		t.Errorf("a secret is shown:\n%s", shown)
	}
}

func TestABadRowOfInputsWithSecretsIsNoBadWorker(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.write("far/a.words", "word")
	args := s.remoteJob("sesame", "a.words", "b.words", "c.words", "d.words")
	s.start(append([]string{"jobs", "run"}, args...)...).wait(3, "1 of 4 files completed, 3 set aside")
}
