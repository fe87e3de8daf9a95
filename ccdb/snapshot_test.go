package ccdb_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/driftline-dpl/driftline/ccdb"
	"github.com/driftline-dpl/driftline/ccdb/ccdbtest"
	"github.com/driftline-dpl/driftline/internal/refdata"
)

func TestO2Snapshots(t *testing.T) {
	const resetPath, start, end = "CTP/Calib/OrbitReset", 1546300800000, 1546301200000
	dir := refdata.Path(t, "ccdb/snapshot")
	client := ccdbtest.Client(t, "file://"+dir, ccdb.Config{})
	reset := lookup(t, client, ccdb.Query{Path: resetPath, Time: start}, nil)
	if reset.ID != "b9f985c3-b4b0-11ec-8fd3-90ce809b24ee" || reset.Created != 1649143166902 || reset.HoldsUntil != end || reset.Metadata[ccdb.KeyType] != "vector<Long64_t>" {
		t.Errorf("got %+v", reset)
	}
	if read(t, client, ccdb.Query{Path: resetPath, Time: end - 1}) != string(refdata.Read(t, "ccdb/snapshot/"+resetPath+"/snapshot.root")) {
		t.Error("the body is not the file")
	}
	ofRun := map[string]string{ccdb.KeyRun: "300000"}
	if unrecorded := lookup(t, client, ccdb.Query{Path: "GLO/Config/GRPECS", Metadata: ofRun}, nil); unrecorded.Until != ccdb.Forever {
		t.Errorf("got %+v", unrecorded)
	}
	for want, query := range map[string]ccdb.Query{
		"valid only from 1546300800000 until 1546301200000": {Path: resetPath, Time: end},
		"has runNumber=509841":                              {Path: gainPath, Metadata: ofRun},
		"TPC/Calib/None at time 7":                          {Path: "TPC/Calib/None", Time: 7},
	} {
		_, err := client.Lookup(t.Context(), query, reset)
		wantError(t, err, ccdb.ErrNotFound, want, dir)
	}
	listing, err := client.List(t.Context(), ccdb.ListQuery{Query: ccdb.Query{Path: "TPC/%", Time: 1}})
	if check(t, err); len(listing.Objects) != 1 || listing.Objects[0].Path != gainPath {
		t.Errorf("listed %+v", listing)
	}
}

func TestDamagedSnapshotDoesNotGiveWayToAServer(t *testing.T) {
	whole, dir, server := refdata.Read(t, "ccdb/snapshot/TPC/Calib/VDriftTgl/snapshot.root"), t.TempDir(), ccdbtest.Start(t)
	server.Put(ccdb.Object{Path: "drift"}, []byte("other"))
	check(t, os.Mkdir(filepath.Join(dir, "drift"), 0o777))
	for want, content := range map[string][]byte{"cut off": whole[:1200], "not a ROOT file": []byte("<html>")} {
		check(t, os.WriteFile(filepath.Join(dir, "drift/snapshot.root"), content, 0o666))
		_, err := ccdbtest.Client(t, dir+","+server.URL, ccdb.Config{}).Lookup(t.Context(), ccdb.Query{Path: "drift"}, nil)
		wantError(t, err, nil, want, "drift/snapshot.root")
	}
}

func TestOwnSnapshots(t *testing.T) {
	server, dir := ccdbtest.Start(t), t.TempDir()
	stored := server.Put(ccdb.Object{Path: gainPath, From: 5, Until: 50, FileName: `a"<b>.root`, Metadata: map[string]string{"JIRA": "O2-1", ccdb.KeyRun: "7"}}, []byte("gain"))
	online, offline := ccdbtest.Client(t, server.URL, ccdb.Config{}), ccdbtest.Client(t, dir, ccdb.Config{})
	for range 2 {
		check(t, online.Snapshot(t.Context(), lookup(t, online, gainQuery, nil), dir, false))
	}
	copied := lookup(t, offline, gainQuery, nil)
	stored.ContentType = "application/octet-stream"
	if diff := cmp.Diff(*stored, copied.Object); diff != "" || read(t, offline, gainQuery) != "gain" {
		t.Error(diff)
	}
	listing, err := offline.List(t.Context(), ccdb.ListQuery{Query: ccdb.Query{Path: "TPC", Time: ccdb.AnyTime}})
	if check(t, err); !slices.Equal(listing.Subfolders, []string{"TPC/Calib"}) {
		t.Errorf("listed %+v", listing)
	}

	server.Put(ccdb.Object{Path: gainPath}, []byte("newer"))
	newer := lookup(t, online, gainQuery, nil)
	wantError(t, online.Snapshot(t.Context(), newer, dir, false), fs.ErrExist)
	check(t, online.Snapshot(t.Context(), newer, dir, true))
	_, err = offline.Read(t.Context(), copied)
	wantError(t, err, ccdb.ErrCorrupt)
	if lookup(t, offline, gainQuery, copied).Unchanged {
		t.Error("the new snapshot was taken for the old")
	}
	check(t, os.WriteFile(filepath.Join(dir, gainPath, "snapshot.root"), []byte("never"), 0o666))
	_, err = offline.Lookup(t.Context(), gainQuery, nil)
	wantError(t, err, ccdb.ErrCorrupt, "snapshot.json")
}
