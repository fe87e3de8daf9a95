package systemtest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/internal/refdata"
	"github.com/driftline-dpl/driftline/internal/supervisor"
)

// tab is a page in headless Chromium, which can reach only loopback.
type tab struct {
	tb  testing.TB
	ctx context.Context
}

func openBrowser(tb testing.TB) tab {
	tb.Helper()
	if testing.Short() {
		tb.Skip("a browser takes long")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(refdata.Program(tb, "chromium")), chromedp.WindowSize(1440, 900),
		chromedp.WSURLReadTimeout(clitest.Patience), chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-quic", true), chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, cancel := context.WithTimeout(context.Background(), clitest.Patience)
	tb.Cleanup(cancel)
	browser, closeBrowser := chromedp.NewExecAllocator(ctx, options...)
	tb.Cleanup(closeBrowser)
	ctx, closeTab := chromedp.NewContext(browser)
	tb.Cleanup(closeTab)
	return tab{tb, ctx}
}

func (t tab) do(steps ...chromedp.Action[chromedp.Void]) {
	t.tb.Helper()
	if err := chromedp.Do(t.ctx, steps...); err != nil {
		t.tb.Fatal(err)
	}
}

func (t tab) holds(expression string) bool {
	t.tb.Helper()
	holds, err := chromedp.Run(t.ctx, chromedp.Evaluate[bool]("Boolean("+expression+")"))
	if err != nil {
		t.tb.Fatalf("%s: %v", expression, err)
	}
	return holds
}

// awaitText waits for an element that has the text.
func (t tab) awaitText(selector, text string) {
	t.tb.Helper()
	clitest.Until(t.tb, fmt.Sprintf("%q in %s", text, selector), func() bool {
		return t.holds(fmt.Sprintf("[...document.querySelectorAll(%q)].some((e) => e.textContent.includes(%q))", selector, text))
	})
}

const markup = `</script><img id=injected src=x onerror="document.title='injected'">`

func (t tab) checkHarmless() {
	t.tb.Helper()
	equal(t.tb, "markup has become elements", t.holds(`document.querySelector("img, #injected") || document.title === "injected"`), false)
	equal(t.tb, "requests have gone elsewhere", t.holds(`performance.getEntriesByType("resource").some((r) => !r.name.startsWith(location.origin + "/api/"))`), false)
}

func TestTheConsoleInABrowser(t *testing.T) {
	t.Parallel()
	browser, report := openBrowser(t), filepath.Join(t.TempDir(), "report.html")
	// A device's name cannot hold markup, but the workflow's can.
	clitest.Contains(t, start(t, workflow(t, "type: source, name: '<b>source</b>'")).Wait(2).Failure.Message, "letters")
	named := writeFile(t, "named.yaml", fmt.Sprintf("name: %q\ndevices: [{%s}]", markup, stageBetween("slow", "A", "C")))
	job := startControlled(t, named, chain(t), "--listen=:0", "--html", report, "slow.delay=100ms", "slow.say="+markup)
	address, token := consoleOf(job)

	browser.do(chromedp.Navigate(address))
	browser.awaitText("#details", "need a link with a token")
	browser.awaitText("#state", "READY")
	browser.do(chromedp.Click(chromedp.CSS("#start")))
	browser.awaitText("#notice", "need a link with a token")

	browser.holds(fmt.Sprintf("location.hash = 'token=%s', window.confirm = () => true", token))
	browser.awaitText("#details", "waiting for commands")
	browser.do(chromedp.SendKeys(chromedp.CSS("#run-number"), "41"), chromedp.Click(chromedp.CSS("#start")))
	browser.awaitText("#run", "run 41")
	browser.awaitText("#graph .bottleneck", "slow")
	browser.awaitText("#reason", "slow is busy")
	browser.awaitText("#timeline title", "in the queue")
	browser.awaitText("#views .u-title", "the first words")
	for _, selector := range []string{"h1", "#details .log", "#details dd"} {
		browser.awaitText(selector, markup)
	}
	browser.checkHarmless()

	browser.do(chromedp.Click(chromedp.CSS("#stop")))
	browser.awaitText("#state", "READY")
	browser.do(chromedp.Click(chromedp.CSS("#start")))
	browser.awaitText("#run", "run 42")
	equal(t, "the state", job.Ctl(verb("status")).State, supervisor.Running)
	job.Ctl(verb("terminate"))
	completed := job.Wait(0).Timeframes.Completed
	browser.awaitText("#state", "NO ANSWER")

	browser.do(chromedp.Navigate("file://" + report))
	browser.awaitText("#reason", "Every admitted timeframe is completed")
	browser.awaitText("#figures", fmt.Sprintf("%dcompleted", completed))
	browser.awaitText("#views .u-title", "the first words")
	browser.do(chromedp.Click(chromedp.CSS(`#graph [data-name="slow"]`)))
	browser.awaitText("#details .log", markup)
	browser.checkHarmless()
}

// tree returns a workflow of that many devices, each with up to four consumers.
func tree(tb testing.TB, devices int) string {
	list := []string{theSource + ", outputs: {out: TST/S0}"}
	for i := 1; i < devices; i++ {
		list = append(list, stageBetween(fmt.Sprint("stage", i), fmt.Sprint("S", (i-1)/4), fmt.Sprint("S", i)))
	}
	return workflow(tb, list...)
}

func TestTheConsoleOfALargeNode(t *testing.T) {
	browser := openBrowser(t)
	job := start(t, tree(t, 400), "--listen=:0", "--max-in-flight=4", "stage333.delay=2s")
	address, token := consoleOf(job)
	browser.do(chromedp.Navigate(address + "/#token=" + token))
	browser.awaitText("#graph .bottleneck", "stage333")
	browser.awaitText("#details h2", "stage333")
	equal(t, "the bottleneck is in view and can be read", browser.holds(`(() => {
		const [frame, box] = ["#graph", "#graph .bottleneck"].map((s) => document.querySelector(s).getBoundingClientRect());
		return box.width > 100 && box.left >= frame.left && box.right <= frame.right && box.top >= frame.top && box.bottom <= frame.bottom;
	})()`), true)
	browser.do(chromedp.SendKeys(chromedp.CSS("#filter"), "stage39"))
	clitest.Until(t, "the filtered table", func() bool {
		return browser.holds(`document.querySelectorAll("#processes tr[data-name]").length === 11`)
	})
}
