package tpc

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/driftline-dpl/driftline/ccdb"
	"github.com/driftline-dpl/driftline/ccdb/ccdbtest"
	"github.com/driftline-dpl/driftline/devices/tpc/calib"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/cctest"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/gainfit"
	"github.com/driftline-dpl/driftline/devices/tpc/internal/sim"
	"github.com/driftline-dpl/driftline/dpl"
	"github.com/driftline-dpl/driftline/dpl/dpltest"
	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/internal/control"
	"github.com/driftline-dpl/driftline/internal/port"
	"github.com/driftline-dpl/driftline/internal/proc"
	"github.com/driftline-dpl/driftline/internal/supervisor"
)

func TestGainCalibRefusesClustersOfUnknownGain(t *testing.T) {
	for want, config := range map[string]dpltest.Config{
		"stored-clusters=true": {},
		"<nil>":                withOptions("stored-clusters=true"),
		"cannot be replicated": {Replicas: 2},
		"finder takes its gains from a file": {Run: dpl.Run{Provenance: map[string]string{
			"driftline.devices": `{"finder": {"type": "tpc-clusterer", "options": {"gain": ["gain.bin"]}}}`,
		}}},
	} {
		device, err := dpltest.Start(t.Context(), gainCalibDevice, config)
		if clitest.Contains(t, fmt.Sprint(err), want); err == nil {
			cctest.Check(t, device.Close())
		}
	}
}

// frontWithTLS puts HTTPS that demands a client certificate before a server. The file has a certificate
// with its key, which serves as the client's and as the authority.
func frontWithTLS(t *testing.T, server *ccdbtest.Server) (address, file string) {
	behind, err := url.Parse(server.URL)
	cctest.Check(t, err)
	front := httptest.NewUnstartedServer(httputil.NewSingleHostReverseProxy(behind))
	front.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	front.StartTLS()
	t.Cleanup(front.Close)
	key, err := x509.MarshalPKCS8PrivateKey(front.TLS.Certificates[0].PrivateKey)
	cctest.Check(t, err)
	file = filepath.Join(t.TempDir(), "both.pem")
	cctest.Check(t, os.WriteFile(file, slices.Concat(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
	), 0o600))
	return front.URL, file
}

func TestGainCalibWorkflow(t *testing.T) {
	const start, day, margin = 1546300801000, 24 * 3600 * 1000, port.ConditionToleranceMs
	program := clitest.Driftline(t)
	rawDir, _ := simulatePP(t, 24, 1)
	arguments := func(output string, more ...string) []string {
		return append([]string{
			"tpc-clusters", "tpc-gain-calib", "--input", rawDir, "--pad-map", filepath.Join(rawDir, sim.PadMapDir), "--orbits=1", "--output", output,
			"--set=tpc-gain-calib.min-clusters=100",
		}, more...)
	}
	requireMaps := func(t *testing.T, server *ccdbtest.Server, want ...string) {
		t.Helper()
		var got []string
		for _, o := range slices.Backward(server.Objects(calib.PadGainPath)) {
			got = append(got, fmt.Sprintf("run %s, %s timeframes, %d-%d", o.Metadata[ccdb.KeyRun], o.Metadata["timeframes"], o.From-start+margin, o.Until-start-margin-day))
		}
		if !slices.Equal(got, want) {
			t.Errorf("the server has %q, want %q", got, want)
		}
	}

	t.Run("a map for each slot goes only to the server named for it", func(t *testing.T) {
		source, target := ccdbtest.Start(t), ccdbtest.Start(t)
		source.Put(ccdb.Object{Path: calib.PadGainPath}, uniformGain(t, 1.25))
		clitest.Contains(t, clitest.Run(t, 0, program, arguments(t.TempDir(), "--ccdb", source.URL, "--ccdb-cache", t.TempDir())...).Output, "no --ccdb-upload")
		clitest.Run(t, 0, program, arguments(t.TempDir(), "--ccdb", source.URL, "--ccdb-cache", t.TempDir(), "--ccdb-upload", target.URL,
			"--set=tpc-gain-calib.slot-length=12", "--set=tpc-gain-calib.max-delay=2")...)
		requireMaps(t, target, "run 300000, 12 timeframes, 0-1", "run 300000, 12 timeframes, 1-3")
		if objects := source.Objects(calib.PadGainPath); len(objects) != 1 {
			t.Errorf("the server that was read from has %v", objects)
		}
		client, gains := ccdbtest.Client(t, target.URL, ccdb.Config{}), new(calib.PadGain)
		answer, err := client.Lookup(t.Context(), ccdb.Query{Path: calib.PadGainPath, Time: start - 1000}, nil) // the time of its first orbit
		cctest.Check(t, err)
		body, err := client.Read(t.Context(), answer)
		cctest.Check(t, err)
		cctest.Check(t, gains.UnmarshalBinary(body))
		if off := gainfit.Deviation(gains.Gain, slices.Repeat([]float32{1.25}, calib.Pads)); off > 0.05 {
			t.Errorf("the new map is %.3f from the one applied, which was right but for a common factor", off)
		}
	})

	t.Run("the flags for TLS reach the populator, and a date freezes the database", func(t *testing.T) {
		source, target := ccdbtest.Start(t), ccdbtest.Start(t)
		source.Put(ccdb.Object{Path: calib.PadGainPath}, uniformGain(t, 1.25))
		secure, both := frontWithTLS(t, target)
		clitest.Run(t, 0, program, arguments(t.TempDir(), "--ccdb-upload", secure, "--ccdb-ca", both, "--ccdb-cert", both, "--ccdb-key", both)...)
		requireMaps(t, target, "run 300000, 24 timeframes, 0-3")
		frozen := clitest.Run(t, 1, program, "tpc-clusters", "--input", rawDir, "--pad-map", filepath.Join(rawDir, sim.PadMapDir), "--orbits=1",
			"--output", t.TempDir(), "--ccdb", source.URL, "--ccdb-not-after=2024-11-06", "--ccdb-ca", both)
		clitest.Contains(t, frozen.Output, "created by 1730851200000")
	})

	t.Run("stop under backlog", func(t *testing.T) {
		server := ccdbtest.Start(t)
		job := clitest.Start(t, program, arguments(t.TempDir(), "--ccdb-upload", server.URL, "--controlled", "--max-in-flight=16", "--loop=10000")...)
		status := job.AwaitState(supervisor.Ready)
		slow := status.Processes[slices.IndexFunc(status.Processes, func(p supervisor.ProcessStatus) bool { return p.Name == "tpc-gain-calib" })].PID
		job.Ctl(control.Request{Verb: "start", Run: 300000})
		job.Await("the first timeframe, which runs alone", func(s *supervisor.Status) bool { return s.Timeframes.Admitted > 1 })
		cctest.Check(t, syscall.Kill(slow, syscall.SIGSTOP))
		job.Await("a backlog", func(s *supervisor.Status) bool { return s.InFlight == 16 })
		cctest.Check(t, job.Process.Signal(syscall.SIGTERM))
		job.AwaitOutput("stopping")
		cctest.Check(t, syscall.Kill(slow, syscall.SIGCONT))
		admitted := job.Wait(0).Timeframes.Admitted
		requireMaps(t, server, fmt.Sprintf("run 300000, %d timeframes, 0-%d", admitted, (min(admitted, 24)-1)*88924/1e6+1))
	})

	t.Run("a refused or interrupted upload is made up for once", func(t *testing.T) {
		server, output := ccdbtest.Start(t), t.TempDir()
		server.SetFault(ccdbtest.Status(http.StatusForbidden))
		failed := clitest.Run(t, 1, program, arguments(output, "--ccdb-upload", server.URL)...)
		if clitest.Contains(t, failed.Output, "403 Forbidden", "is kept as "+output); failed.Timeframes.Completed != 24 {
			t.Errorf("the failed upload cost timeframes: %+v", failed.Timeframes)
		}

		again := arguments(output, "--ccdb-upload", server.URL, "--overwrite", "--set=tf-reader.max-timeframes=1", "--set=tpc-gain-calib.min-clusters=100000")
		server.SetFault(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if next.ServeHTTP(w, r); r.Method == http.MethodPost {
				<-r.Context().Done() // the reply is never sent
			}
		})
		job := clitest.Start(t, program, again...)
		clitest.Until(t, "the upload", func() bool { return len(server.Objects(calib.PadGainPath)) > 0 })
		processes := proc.Descendants(job.Process.Pid)
		cctest.Check(t, syscall.Kill(-job.Process.Pid, syscall.SIGKILL))
		clitest.AwaitGone(t, processes)

		server.SetFault(nil)
		clitest.Contains(t, clitest.Run(t, 0, program, again...).Output, "ccdb_objects_uploaded: 1", "too little data")
		requireMaps(t, server, "run 300000, 24 timeframes, 0-3")
	})
}
