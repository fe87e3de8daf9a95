package port

import (
	"regexp"
	"strings"
	"sync"
)

// Hidden stands for a secret in what is shown or recorded.
const Hidden = "xxxxx"

var (
	urlPassword = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(://[^/\s:]*:)[^/\s]*@`) })
	urlToken    = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)([?&][\w.-]*(?:token|auth|sig|key|secret|pass|cred)[\w.-]*=)[^&\s'"]*`)
	})
)

// HideSecrets returns a text without the passwords of its URLs, and without the tokens and signatures in their queries.
func HideSecrets(text string) string {
	if !strings.ContainsAny(text, "@?") {
		return text
	}
	return urlToken().ReplaceAllString(urlPassword().ReplaceAllString(text, "${1}"+Hidden+"@"), "${1}"+Hidden)
}
