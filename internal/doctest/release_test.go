package doctest

import (
	"flag"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/internal/refdata"
)

var release = flag.Bool("release", false, "make a release of the last commit, and install it in each way of docs/install.md")

// TestRelease runs the blocks of the page, with a tagged clone in the place of the published source.
func TestRelease(t *testing.T) {
	if !*release {
		t.Skip("needs -release, as it compiles everything again for two processors")
	}
	var blocks []string
	for _, block := range codeBlock.FindAllStringSubmatch(readPage(t, "install.md"), -1) {
		blocks = append(blocks, block[3])
	}
	fromArchive, goInstall, useMirror, goGet, makeRelease := blocks[0], blocks[1], blocks[2], blocks[3], blocks[4]

	home, mirror := t.TempDir(), filepath.Join(t.TempDir(), "driftline")
	maintainer := newShell(t, "MIRROR="+mirror)
	maintainer.run(t, `git clone -q --no-tags "$DRIFTLINE" "$MIRROR"; cd "$MIRROR"; go mod tidy -diff`) // downloads all that users will need
	maintainer.run(t, makeRelease)
	maintainer.run(t, `umask 077; TZ=Asia/Tokyo scripts/release again; diff dist/SHA256SUMS again/SHA256SUMS`)

	// The user's Go has an empty module cache, and reaches only files. It compiles as the release did, to share the build cache.
	compiler := regexp.MustCompile(`GOTOOLCHAIN=\S+`).FindString(string(refdata.ReadFile(t, filepath.Join(mirror, "scripts", "release"))))
	settings := strings.Split(maintainer.run(t, compiler+` go env GOROOT GOMODCACHE GOCACHE; echo "$PATH"`), "\n")
	env := []string{
		"HOME=" + home, "GIT_CONFIG_GLOBAL=" + home + "/.gitconfig", "GIT_ALLOW_PROTOCOL=file",
		"PATH=" + strings.Join([]string{home + "/go/bin", home + "/.local/bin", settings[0] + "/bin", settings[3]}, ":"),
		"GOENV=off", "GOROOT=", "GOTOOLCHAIN=local", "GOBIN=", "GOPATH=" + home + "/go", "GOMODCACHE=", "GOCACHE=" + settings[2],
		"GOPROXY=file://" + settings[1] + "/cache/download", "GOSUMDB=off", "GONOPROXY=", "GOPRIVATE=github.com/driftline-dpl",
		"GOFLAGS=-trimpath -modcacherw", "CGO_ENABLED=0",
	}
	newShell(t, env...).run(t, strings.Replace(useMirror, "/srv/git/driftline", mirror, 1))

	t.Run("archive", func(t *testing.T) {
		user := newShell(t, append(env, "MIRROR="+mirror)...)
		t.Log(user.run(t, `cp "$MIRROR"/dist/* .`+"\n"+strings.ReplaceAll(fromArchive, "amd64", runtime.GOARCH)))
		clitest.Contains(t, user.run(t, "driftline --version; cd driftline-*/; find ."), "driftline v0.1.0 (", "docs/install.md",
			"licences/go/LICENSE", "licences/console/LICENSE.uplot", "licences/github.com/nats-io/nats.go@", "/NOTICE.txt")
	})
	t.Run("go install", func(t *testing.T) {
		user := newShell(t, env...)
		clitest.Contains(t, user.run(t, goInstall+"command -v driftline; driftline --version"), home+"/go/bin/driftline", "driftline v0.1.0 (")
		t.Log(user.run(t, "driftline fst"))
	})
	t.Run("library", func(t *testing.T) {
		user := newShell(t, env...)
		followTutorial(t, user, regexp.MustCompile("go mod edit .*\n"), goGet)
		clitest.Contains(t, user.run(t, "./strong --version"), "strong devel+", "(Driftline v0.1.0, ")
	})
}
