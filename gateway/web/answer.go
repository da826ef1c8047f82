package web

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"time"

	"chubby/internal/wire"
)

// writeTimeout is how long a caller may take to read an answer, or one event. It gets a second more for each MiB.
const writeTimeout = 30 * time.Second

// JSONType is the content type of JSON.
const JSONType = "application/json"

// Error is the body of every refusal.
type Error struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

// ErrorOf gives an error the cell's code, in lower case.
func ErrorOf(err error) Error { return Error{strings.ToLower(wire.CodeOf(err).String()), err.Error()} }

// Invalid makes the error for a bad request.
func Invalid(format string, args ...any) error {
	return wire.Errorf(wire.Code_INVALID_ARGUMENT, format, args...)
}

// statuses has 503 only for calls that have had no effect, and are safe to make again.
var statuses = map[wire.Code]int{
	wire.Code_INVALID_ARGUMENT:  http.StatusBadRequest,
	wire.Code_PERMISSION_DENIED: http.StatusForbidden,
	wire.Code_NOT_FOUND:         http.StatusNotFound,
	wire.Code_ALREADY_EXISTS:    http.StatusConflict,
	wire.Code_NOT_EMPTY:         http.StatusConflict,
	wire.Code_LOCK_BUSY:         http.StatusConflict,
	wire.Code_LOCK_LOST:         http.StatusGone,
	wire.Code_CONFLICT:          http.StatusPreconditionFailed,
	wire.Code_STALE_SEQUENCER:   http.StatusPreconditionFailed,
	wire.Code_LIMIT_EXCEEDED:    http.StatusRequestEntityTooLarge,
	wire.Code_TIMEOUT:           http.StatusServiceUnavailable,
	wire.Code_UNAVAILABLE:       http.StatusServiceUnavailable,
	wire.Code_SESSION_EXPIRED:   http.StatusServiceUnavailable,
	wire.Code_CANCELLED:         http.StatusServiceUnavailable,
	wire.Code_CLOSED:            http.StatusServiceUnavailable,
	wire.Code_OUTCOME_UNKNOWN:   http.StatusGatewayTimeout,
}

// Fail answers with an error, under the status that goes with its code.
func Fail(w http.ResponseWriter, err error) {
	FailWith(w, cmp.Or(statuses[wire.CodeOf(err)], http.StatusInternalServerError), err)
}

// FailWith answers with an error.
func FailWith(w http.ResponseWriter, status int, err error) {
	if status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	Send(w, status, JSONType, Encode(ErrorOf(err)))
}

// Encode returns one line of JSON. The value must be of a type that has a JSON form.
func Encode(value any) []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err)
	}
	return out.Bytes()
}

// Send writes a whole answer. A caller that has gone, or does not read, loses its connection.
func Send(w http.ResponseWriter, status int, contentType string, body []byte) {
	if header := w.Header(); contentType != "" {
		header["Content-Type"], header["Content-Length"] = []string{contentType}, []string{strconv.Itoa(len(body))}
	}
	LimitWrite(w, len(body))
	w.WriteHeader(status)
	_, _ = w.Write(body)
}

// LimitWrite sets the deadline for writing so many bytes.
func LimitWrite(w http.ResponseWriter, size int) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeTimeout + time.Duration(size>>20)*time.Second))
}
