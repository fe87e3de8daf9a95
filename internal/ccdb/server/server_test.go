package server

import (
	"context"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/driftline-dpl/driftline/ccdb"
	"github.com/driftline-dpl/driftline/internal/ccdb/protocol"
	"github.com/driftline-dpl/driftline/internal/clitest"
	"github.com/driftline-dpl/driftline/internal/refdata"
)

var loopback = []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}

// start returns the URL of a server that ends with the test.
func start(tb testing.TB, config Config) string {
	if config.Log = slog.New(slog.DiscardHandler); config.Dir == "" {
		config.Dir = tb.TempDir()
	}
	s, err := Open(config)
	check(tb, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(tb, err)
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error)
	go func() { served <- s.Serve(ctx, listener) }()
	tb.Cleanup(func() {
		cancel()
		check(tb, <-served)
		check(tb, s.Close())
	})
	return "http://" + listener.Addr().String()
}

// curl returns a response as it was sent, headers and all, and fails the test if it lacks a wanted part.
func curl(t *testing.T, want []string, args ...string) string {
	t.Helper()
	response, err := exec.Command(refdata.Program(t, "curl"), append([]string{"--silent", "--include", "--path-as-is", "--globoff", "--noproxy", "*"}, args...)...).Output()
	check(t, err)
	clitest.Contains(t, string(response), want...)
	return string(response)
}

func has(parts ...string) []string { return parts }

func idIn(t *testing.T, response string) string {
	t.Helper()
	match := regexp.MustCompile(`\nETag: "(.*)"\r`).FindStringSubmatch(response)
	if match == nil {
		t.Fatalf("no ETag in %s", response)
	}
	return match[1]
}

func TestCurlSpeaksTheProtocol(t *testing.T) {
	url := start(t, Config{AllowWrite: loopback})
	gain := url + "/TPC/Calib/Gain"
	described := has("\nValid-From: 100\r", "\nValid-Until: 900\r", "\nCreated: ", "\nContent-MD5: 781e5e245d69b566979b86e28d23f2c7\r",
		"\nObjectType: CalDet<float>\r", "\nrunNumber: 7\r", "\nContent-Disposition: inline;filename=\"a<b>:c.root\"\r")
	id := idIn(t, curl(t, append(described, "201 Created", "\nLocation: /download/"),
		"-F", "send=0123456789;filename=a<b>:c.root", gain+"/100/900/ObjectType=CalDet%3Cfloat%3E/runNumber=7/"))
	newer := idIn(t, curl(t, has("\nValid-Until: 501\r"), "-F", "send=newer", gain+"/500"))

	curl(t, append(described, "200 OK", "\nCache-Valid-Until: 500\r", "\r\n\r\n0123456789"), gain+"/200/")
	curl(t, append(described, "\nContent-Length: 10\r", "\nCache-Valid-Until: 900\r"), "--head", gain+"/runNumber=7/500/", "-H", "If-Not-After: 3385078236000")
	curl(t, has("304 Not Modified", "\nCache-Valid-Until: 500\r"), gain+"/200/", "-H", `If-None-Match: "`+id+`"`, "-H", "If-None-Match: 200")
	curl(t, has("200 OK", "newer"), gain+"/500/", "-H", "If-None-Match: "+id)
	curl(t, has("404 Not Found"), gain+"/200/", "-H", "If-Not-Before: 3385078236000")
	curl(t, has("404 Not Found", "TPC/Calib/Gain at time 900"), gain+"/900")
	curl(t, has("206 Partial", "\r\n\r\n234"), "--range", "2-4", url+"/download/"+id)
	curl(t, has("206 Partial", "multipart/byteranges", "\r\n89\r\n"), "--range", "0-1,8-9", url+"/download/"+id)
	curl(t, has("206 Partial", "\r\n\r\n234"), "--range", "2-4", "-H", `If-Range: "`+id+`"`, "-H", `If-Match: "`+id+`"`, gain+"/200")
	curl(t, has("200 OK", "newer"), "--range", "2-4", "-H", `If-Range: "`+id+`"`, gain+"/500")
	curl(t, has("412 "), "-H", `If-Match: "`+id+`"`, gain+"/500")
	curl(t, has("416 ", "Content-Range: bytes */10"), "--range", "20-", url+"/download/"+id)

	curl(t, has("\nSubfolders:\n  TPC\n"), url)
	curl(t, has("\nSubfolders:\n  TPC/Calib/Gain\n"), url+"/browse/TPC/Calib/")
	curl(t, has(`{"objects":[{"id":"`+newer+"\"}\n,{\"id\":\""+id), url+"/browse/TPC/Calib/Gain?Accept=application/json", "-H", "X-Filter-Fields: id")
	for _, only := range [][]string{{url + "/latest/TPC/.*"}, {url + "/browse/TPC/%25", "-H", "Browse-Limit: 1"}} {
		if listed := curl(t, has("ID: "+newer), only...); strings.Contains(listed, id) {
			t.Errorf("%v lists the older object", only)
		}
	}
	curl(t, has(`"runNumber":"7"`, `"validFrom":100`, `"Valid-Until":900`, `"size":10`), url+"/browse/TPC/Calib/Gain/200", "-H", "Accept: application/json")

	curl(t, has("204 No Content"), "-X", "PUT", gain+"/200/300/"+id+"?note=a+b&runNumber=&")
	curl(t, has("304 Not Modified"), "-X", "PUT", gain+"/200/300?note=a%20b")
	curl(t, has("400 Bad", "validity"), "-X", "PUT", gain+"/200/50")
	curl(t, has("\nValid-Until: 300\r", "\nInitialValidityLimit: 900\r", "\nnote: a b\r"), gain+"/200/note=a%20b")
	curl(t, has("404 Not Found"), gain+"/200/runNumber=7")
	curl(t, has("201 Created", id), "-F", "send=0123456789", gain+"/100/900/"+id)
	curl(t, has("409 Conflict"), "-F", "send=other", gain+"/100/900/"+id)
	curl(t, has("204 No Content"), "-X", "DELETE", gain+"/500")
	curl(t, has("404 Not Found"), url+"/download/"+newer)
	curl(t, has("204 No Content", "\nDeleted: 1 objects\r"), url+"/truncate/TPC/.*")
	curl(t, has("304 Not Modified"), url+"/truncate/TPC/Calib/Gain")
}

func TestDefaultObjectHidesNoOther(t *testing.T) {
	url := start(t, Config{AllowWrite: loopback})
	curl(t, has("201 Created"), "-F", "send=measured", url+"/a/10/20")
	curl(t, has("\r\n\r\nmeasured"), url+"/a/15")
	curl(t, has("201 Created", "\nCreated: 1\r"), "-F", "send=default", url+"/a/1/99999999999999/Created=1/default=true/")
	curl(t, has("\r\n\r\nmeasured"), url+"/a/15")
	curl(t, has("\nCache-Valid-Until: 10\r", "\r\n\r\ndefault"), url+"/a/5")
	curl(t, has("\r\n\r\ndefault"), url+"/a/15/Created=1")
	curl(t, has("400 Bad", "no time in the past"), "-F", "send=x", url+"/a/1/2/Created=99999999999999")
}

func TestWritingNeedsATokenOrAnAllowedAddress(t *testing.T) {
	guarded := start(t, Config{Token: "secret", AllowWrite: []netip.Prefix{netip.MustParsePrefix("127.0.0.2/32")}})
	curl(t, has("201 Created"), "-F", "send=x", guarded+"/a/1/9", "-H", "Authorization: Bearer secret")
	curl(t, has("201 Created"), "-F", "send=x", guarded+"/a/1/9", "--interface", "127.0.0.2")
	for _, write := range [][]string{{"-F", "send=y", guarded + "/a/1/9"}, {"-X", "PUT", guarded + "/a/1/5"}, {"-X", "DELETE", guarded + "/a/1"}, {guarded + "/truncate/a"}} {
		for _, who := range [][]string{
			{"-H", "X-Forwarded-For: 127.0.0.2"}, {"-H", "Authorization: Bearer secre"},
			{"--interface", "127.0.0.2", "-H", "Origin: null"}, {"--interface", "127.0.0.2", "--user-agent", "Mozilla/5.0"},
		} {
			curl(t, has("403 Forbidden"), append(who, write...)...)
		}
	}
	curl(t, has("405 Method"), "--head", guarded+"/truncate/a", "--interface", "127.0.0.2")
	curl(t, has("403 Forbidden"), "-F", "send=y", start(t, Config{})+"/a/1/9", "-H", "Authorization: Bearer ")
	curl(t, has("\nValid-Until: 9\r", "\r\n\r\nx"), guarded+"/a/1")
}

func TestBadUploadsStoreNothing(t *testing.T) {
	dir := t.TempDir()
	url := start(t, Config{Dir: dir, AllowWrite: loopback, MaxBytes: 10})
	for _, target := range has("/../x/1/2", "/a/%2e%2e%2f%2e%2e/1/2", "/a%00b/1/2", "/a/b/c/d/e/f/g/h/i/j/k/1/2", "/a", "/1/2", "/a/2/1", "/a/2/0", "/a/-1/2",
		"/a/1/99999999999999999999", "/a/9223372036854775807", "/a/1/2/3", "/a/1/b", "/a/1/2/k=v%0d%0aX:%20y", "/a/1/2/k%0d%0a=v", "/a/1/2/=v", "/a/1/2/k=%ff",
		"/a/1/2/set-cookie=v", "/a/1/2/Content-Length=1", "/a/1/2/Valid-Until=9", "/a/1/2/k="+strings.Repeat("v", protocol.MaxMetadataBytes)) {
		curl(t, has("400 Bad Request", "invalid"), "-F", "send=x", url+target)
	}
	curl(t, has("400 Bad", "several"), "-F", "a=x", "-F", "b=y", url+"/a/1/2")
	curl(t, has("400 Bad", "exactly one part"), "--data", "x", url+"/a/1/2")
	curl(t, has("400 Bad", "unexpected EOF"), "--data-binary", "--b\r\n\r\nx", "-H", "Content-Type: multipart/form-data; boundary=b", url+"/a/1/2")
	curl(t, has("400 Bad", "MD5"), "-F", `send=x;headers="Content-MD5: 781e5e245d69b566979b86e28d23f2c7"`, url+"/a/1/2")
	curl(t, has("413 ", "limit is 10 bytes"), "-F", "send=01234567890", "-H", "Transfer-Encoding: chunked", url+"/a/1/2")
	curl(t, has("413 "), "-X", "POST", "-H", "Content-Length: 1000000000000", "-H", "Expect: 100-continue", url+"/a/1/2")
	if left, _ := filepath.Glob(dir + "/*/*"); left != nil {
		t.Errorf("the store has %v", left)
	}
}

func TestUsersTextStaysText(t *testing.T) {
	const markup, escaped = `<script>"&'`, "%3Cscript%3E%22%26%27"
	url := start(t, Config{AllowWrite: loopback})
	curl(t, has("201 Created"), "-F", "send=<"+os.DevNull+";type=text/html;filename=<script>", url+"/a/"+escaped+"/1/2/k="+escaped)
	curl(t, has("Content-Security-Policy: sandbox", "nosniff"), url+"/a/"+escaped+"/1")
	for _, path := range has("/browse/a", "/browse/a/.*") {
		if page := curl(t, has("&lt;script&gt;"), url+path, "-H", "Accept: text/html"); strings.Contains(page, "<script") {
			t.Errorf("markup in %s", page)
		}
	}
	body := func(format string) []byte {
		_, body, _ := strings.Cut(curl(t, nil, url+"/browse/a/.*?Accept="+format), "\r\n\r\n")
		return []byte(body)
	}
	var listing struct {
		Objects []struct {
			Path string `xml:"path,attr"`
		} `xml:"objects>object"`
	}
	for format, decode := range map[string]func([]byte, any) error{"text/xml": xml.Unmarshal, "application/json": json.Unmarshal} {
		listing.Objects = nil
		if check(t, decode(body(format), &listing)); len(listing.Objects) != 1 || listing.Objects[0].Path != "a/"+markup {
			t.Errorf("%s: %+v", format, listing)
		}
	}
}

func TestSlowClientsAreCutOff(t *testing.T) {
	const size = 32 << 20
	dir := t.TempDir()
	s, err := openStore(dir)
	check(t, err)
	put(t, s, ccdb.Object{Path: "large", Until: 2}, strings.Repeat("x", size))
	check(t, s.db.Close())
	url := start(t, Config{Dir: dir, AllowWrite: loopback, Timeout: 200 * time.Millisecond})
	for _, request := range has("GET /a/1 HT", "GET /large/1 HTTP/1.1\r\nHost: a\r\n\r\n",
		"POST /a/1/2 HTTP/1.1\r\nHost: a\r\nContent-Length: 60000\r\nContent-Type: multipart/form-data; boundary=b\r\n\r\n--b\r\n\r\n") {
		conn, err := net.Dial("tcp", strings.TrimPrefix(url, "http://"))
		check(t, err)
		_, err = io.WriteString(conn, request)
		// Trickling ends in an error only once the server has hung up.
		clitest.Until(t, "the end of "+request, func() bool {
			_, err = io.WriteString(conn, "T")
			return err != nil
		})
		if n, _ := io.Copy(io.Discard, conn); n >= size {
			t.Error("the whole object was buffered, so nothing was tested")
		}
		check(t, conn.Close())
	}
	if left, _ := os.ReadDir(s.pendingPath("")); len(left) > 0 {
		t.Errorf("the store has %v", left)
	}
}

func FuzzRequest(f *testing.F) {
	f.Add("POST", "/a/b/1/9/k=v%20w/", "Content-Type", "multipart/form-data; boundary=b", "--b\r\n\r\nx\r\n--b--\r\n")
	f.Add("GET", "/browse/a/.*/3/k=v", "Accept", "text/xml", "")
	f.Add("POST", "/a/b/1/9/Created=1", "Content-Type", "multipart/form-data; boundary=b", "--b\r\n\r\nx\r\n--b--\r\n")
	f.Add("PUT", "/a/b/1/5?k=", "If-Not-After", "9999999999999", "")
	f.Add("GET", "/a/b/2/"+protocol.NewID(), "Range", "bytes=0-", "")
	s, err := Open(Config{Dir: f.TempDir(), Token: "t", Log: slog.New(slog.DiscardHandler)})
	check(f, err)
	f.Cleanup(func() { check(f, s.Close()) })
	f.Fuzz(func(t *testing.T, method, target, name, value, body string) {
		request, err := http.NewRequest(method, "http://localhost/"+target, strings.NewReader(body))
		if err != nil {
			return
		}
		request.Header.Set(name, value)
		request.Header.Set("Authorization", "Bearer t")
		response := httptest.NewRecorder()
		s.ServeHTTP(response, request)
		if response.Code >= http.StatusInternalServerError || strings.ContainsAny(fmt.Sprint(response.Header()), "\r\n") {
			t.Errorf("%d %v %s", response.Code, response.Header(), response.Body)
		}
	})
}
