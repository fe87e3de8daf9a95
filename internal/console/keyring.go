package console

import (
	"crypto/rand"
	"crypto/sha256"
	"net/http"
	"strings"
	"sync"
)

// keyring trades each token, once, for a key. A browser keeps its key where only the console's
// own origin can read it, and sends it as a header; a cookie would go to the host's other ports too.
type keyring struct {
	// Both hold hashes, so that the time of a lookup says nothing about a secret.
	tokens, keys sync.Map
}

func issue(secrets *sync.Map) string {
	secret := rand.Text()
	secrets.Store(sha256.Sum256([]byte(secret)), true)
	return secret
}

func presented(r *http.Request) [sha256.Size]byte {
	return sha256.Sum256([]byte(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")))
}

func (k *keyring) newToken() string { return issue(&k.tokens) }

func (k *keyring) login(w http.ResponseWriter, r *http.Request) {
	if _, valid := k.tokens.LoadAndDelete(presented(r)); !valid {
		http.Error(w, "This link has been used. For a new one, run: driftline ctl console", http.StatusUnauthorized)
		return
	}
	answer(func(*http.Request) any { return issue(&k.keys) })(w, r)
}

func (k *keyring) guard(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if _, valid := k.keys.Load(presented(r)); !valid {
			http.Error(w, "Control, options and logs need a link with a token. For one, run: driftline ctl console", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	}
}
