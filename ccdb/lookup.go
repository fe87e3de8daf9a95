package ccdb

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"
)

// Lookup finds the object for a query, without its body. known is nil, or an earlier answer for
// the same path, which the server then only has to confirm.
//
// The error is a [NotFoundError] only if every server has said so.
func (c *Client) Lookup(ctx context.Context, query Query, known *Answer) (*Answer, error) {
	if err := query.check(); err != nil {
		return nil, err
	}
	return retry(ctx, c, func() (*Answer, error) {
		notFound := &NotFoundError{Query: query, Server: c.String()}
		var failed failures
		for _, source := range c.inOrder() {
			answer, err := c.lookupAt(ctx, source, query, known)
			if err == nil {
				return answer, nil
			}
			if absent, ok := errors.AsType[*NotFoundError](err); ok {
				notFound.Reason += absent.Reason
				continue
			}
			failed = append(failed, fmt.Errorf("looking up %s in %s: %w", query, source.name, err))
			if source.url == nil {
				break // A damaged snapshot must not give way to another object.
			}
		}
		if failed != nil {
			return nil, failed
		}
		return nil, notFound
	})
}

func (c *Client) lookupAt(ctx context.Context, source *source, query Query, known *Answer) (answer *Answer, err error) {
	if source.url == nil {
		return c.lookupSnapshot(source.name, query, known)
	}
	header := query.header()
	if known != nil && known.Server == source.name && known.Path == query.Path {
		header.Set("If-None-Match", `"`+known.ID+`"`)
	}
	err = c.fetch(ctx, http.MethodHead, source.name+query.target(), header, func(response *http.Response) (err error) {
		if response.StatusCode == http.StatusNotFound {
			return &NotFoundError{Query: query, Server: source.name}
		}
		answer, err = answerOf(response, query, known)
		return err
	})
	if errors.Is(err, errSilent) {
		source.silentAt.Store(time.Now().Unix())
	}
	if err != nil {
		return nil, err
	}
	answer.Server = source.name
	return answer, nil
}

func answerOf(response *http.Response, query Query, known *Answer) (*Answer, error) {
	answer, header := &Answer{query: query}, response.Header
	switch notModified := response.StatusCode == http.StatusNotModified; {
	case notModified && known != nil:
		answer.Object, answer.replicas = known.Object, known.replicas
		if fresh, err := objectOf(query.Path, header); err == nil {
			fresh.Size, fresh.ContentType = known.Size, known.ContentType
			answer.Object = fresh
		} else if query.Time >= answer.Until {
			answer.Until = query.Time + 1 // An older server does not say how far the end has been moved.
		}
	case response.StatusCode == http.StatusOK || isRedirect(response):
		var err error
		if answer.Object, err = objectOf(query.Path, header); err != nil {
			return nil, fmt.Errorf("%w; is this a CCDB server?", err)
		}
		if answer.replicas = replicasOf(response); !isRedirect(response) {
			answer.Size = max(response.ContentLength, 0)
		}
	default:
		return nil, statusError(response)
	}
	if reason := answer.mismatch(query); reason != "" {
		return nil, fmt.Errorf("answered with object %s, which %s", answer.ID, reason)
	}
	answer.Unchanged = known != nil && known.ID == answer.ID
	answer.HoldsFrom = query.Time
	answer.HoldsUntil = min(max(number(header, "Cache-Valid-Until"), query.Time+1), answer.Until)
	if header.Get("Cache-Valid-From") != "" {
		answer.HoldsFrom = max(min(number(header, "Cache-Valid-From"), query.Time), answer.From)
	}
	return answer, nil
}

// mismatch says why the object's times or id do not answer the query, or is empty.
func (o *Object) mismatch(query Query) string {
	switch {
	case !o.Covers(query.Time):
		return fmt.Sprintf("is valid only from %d until %d", o.From, o.Until)
	case o.Created != 0 && (o.Created < query.NotBefore || query.NotAfter != 0 && o.Created > query.NotAfter):
		return fmt.Sprintf("was created at %d", o.Created)
	case query.ID != "" && query.ID != o.ID:
		return "has another id"
	}
	return ""
}
