package transport

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/internal/supervisor"
)

func receiverOf(channel, data string, senders int) string {
	return fmt.Sprintf("name: receiver, options: {channel: %s, data: [%s], senders: %d, min-free: 1}", channel, data, senders)
}

func senderOf(channel, data string) string {
	return fmt.Sprintf("name: to-%s, type: sender, inputs: {data: %s}, options: {channel: %s}", channel, data, channel)
}

func TestThreeSendersEndAtDifferentTimesAndOneDies(t *testing.T) {
	t.Parallel()
	f := newFarm(t, quick)
	aggregator := f.start("aggregator", workflow(t, receiverOf("calib", "TST/COUNT, TST/DIGESTS", 4), "name: adder", theWriter), "--set=writer.sync-period=10ms")
	node := workflow(t, theReader, theDigester, senderOf("calib", "TST/COUNT"), "name: more, type: sender, inputs: {data: TST/DIGESTS}, options: {channel: calib}")
	f.start("a", node, "--input", rawFile(t, 3), "--pipeline=digester:2").Wait(0)
	doomed := f.start("d", node, "--input", rawFile(t, 2), "--loop=1000000", "--set=tf-reader.rate=20")
	b := f.start("b", node, "--input", rawFile(t, 5), "--set=digester.delay=100ms")
	confirmed := doomed.Await("stored timeframes", func(s *supervisor.Status) bool { return s.Timeframes.Completed > 2 }).Timeframes.Completed
	signalAll(doomed, syscall.SIGKILL)
	b.Wait(0)
	// An expendable sender's values count like any other's.
	f.start("c", node, "--input", rawFile(t, 7), "--set=to-calib.expendable=true", "--set=to-calib.hold=3m").Wait(0)

	result := aggregator.Wait(3)
	equal(t, "finishes", result.Totals["finishes"], 1)
	equal(t, "the sum", result.Totals["sum"], 3+5+7)
	clitest.Contains(t, result.Output, "the sender d was silent")
	if rows := len(f.rows("aggregator/digests*.arrow")); rows < (3+5+7+confirmed)*links {
		t.Errorf("%d rows are stored, though the dead sender had %d timeframes confirmed", rows, confirmed)
	}
}

func TestOneOfTwoDestinationsStalls(t *testing.T) {
	t.Parallel()
	const n = 200
	for _, whenFull := range []string{"wait", "skip"} {
		f := newFarm(t, "--peer-timeout=3m")
		destination := func(name string) *clitest.Job {
			job := f.start(name, workflow(t, receiverOf(name, "TST/RAWDATA", 1), theDigester, theWriter))
			awaitJoined(job)
			return job
		}
		healthy, stalled := destination("healthy"), destination("stalled")
		signalAll(stalled, syscall.SIGSTOP)
		sender := f.start("a", workflow(t, theReader, senderOf("healthy", "TST/RAWDATA"), senderOf("stalled", "TST/RAWDATA")),
			"--input", rawFile(t, n), "--memory=12MiB", "--set=to-stalled.when-full="+whenFull)
		if whenFull == "wait" {
			awaitActivity(sender, "receiver of channel stalled to make room")
		} else {
			healthy.Wait(0)
		}
		signalAll(stalled, syscall.SIGCONT)
		equal(t, "the healthy one's timeframes", healthy.Wait(0).Timeframes.Completed, n)
		equal(t, "its blocks", len(f.rows("healthy/digests*.arrow")), n*links)
		status := map[string]int{"wait": 0, "skip": 3}[whenFull]
		result := stalled.Wait(status)
		equal(t, "the stalled one's timeframes", result.Timeframes.Completed+int(result.Totals[notAdmitted]), n)
		equal(t, "the sender's", sender.Wait(status).Timeframes.Completed, result.Timeframes.Completed)
	}
}
