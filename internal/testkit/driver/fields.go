package driver

import (
	"fmt"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// Fields are the arguments of a request or the results of a reply, in order. A key may repeat.
type Fields []Field

// Field is one key=value word, decoded.
type Field struct{ Key, Value string }

// With returns the fields and more, given as keys and values in turn. A []string repeats its key.
func (f Fields) With(keysAndValues ...any) Fields {
	f = slices.Grow(f, len(keysAndValues)/2)
	for pair := range slices.Chunk(keysAndValues, 2) {
		items, isList := pair[1].([]string)
		if !isList {
			items = []string{format(pair[1])}
		}
		for _, item := range items {
			f = append(f, Field{pair[0].(string), item})
		}
	}
	return f
}

// WithNonZero is With for optional arguments: it leaves out those that have their zero value.
func (f Fields) WithNonZero(keysAndValues ...any) Fields {
	for pair := range slices.Chunk(keysAndValues, 2) {
		if !reflect.ValueOf(pair[1]).IsZero() {
			f = f.With(pair...)
		}
	}
	return f
}

// format avoids fmt for the common types, since a simulation makes millions of calls.
func format(value any) string {
	switch value := value.(type) {
	case string:
		return value
	case []byte:
		return string(value)
	case bool:
		return strconv.FormatBool(value)
	case int64:
		return strconv.FormatInt(value, 10)
	case uint64:
		return strconv.FormatUint(value, 10)
	}
	return fmt.Sprint(value)
}

// All returns each value of a key, or nil.
func (f Fields) All(key string) (values []string) {
	for _, field := range f {
		if field.Key == key {
			values = append(values, field.Value)
		}
	}
	return values
}

// Text returns the first value of a key, or "".
func (f Fields) Text(key string) string {
	for _, field := range f {
		if field.Key == key {
			return field.Value
		}
	}
	return ""
}

// Flag returns a key's value, or false.
func (f Fields) Flag(key string) bool { return f.Text(key) == "true" }

// Number returns a key's value, or 0.
func (f Fields) Number(key string) (n uint64) {
	if text := f.Text(key); text != "" {
		n, _ = strconv.ParseUint(text, 10, 64)
	}
	return n
}

// encode puts a space before each field.
func (f Fields) encode() string {
	var text strings.Builder
	for _, field := range f {
		text.WriteString(" " + field.Key + "=" + url.PathEscape(field.Value))
	}
	return text.String()
}

// decode scans the first words of a text into head, and returns the rest as fields.
func decode(text string, head ...any) (f Fields, err error) {
	if _, err := fmt.Sscan(text, head...); err != nil {
		return nil, fmt.Errorf("the line %.200q: %w", text, err)
	}
	for _, word := range strings.Fields(text)[len(head):] {
		key, value, _ := strings.Cut(word, "=")
		if value, err = url.PathUnescape(value); err != nil {
			return nil, fmt.Errorf("the line %.200q: %w", text, err)
		}
		f = append(f, Field{key, value})
	}
	return f, nil
}
