package manifest

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Field is one value within an object.
type Field struct {
	// Path is as in spec.ports[0].port.
	Path *field.Path
	// Name is the value's key, or for a variable's value, the variable's name.
	Name  string
	Value any

	// alone returns an object that has nothing but another value in this place.
	alone func(any) any
}

// WalkFields visits an object's fields from the top. It visits those within a field only if visit returns true.
func WalkFields(object map[string]any, visit func(Field) bool) {
	Field{Value: object, alone: func(value any) any { return value }}.walk(visit)
}

func (f Field) walk(visit func(Field) bool) {
	enter := func(inner Field) {
		if visit(inner) {
			inner.walk(visit)
		}
	}
	switch value := f.Value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			name, named := value["name"].(string)
			if !named || key != "value" {
				name = key
			}
			enter(Field{f.Path.Child(key), name, value[key], func(other any) any { return f.alone(map[string]any{key: other}) }})
		}
	case []any:
		for i, item := range value {
			enter(Field{f.Path.Index(i), f.Name, item, func(other any) any { return f.alone([]any{other}) }})
		}
	}
}

// Misfit is a field whose value has the wrong type.
type Misfit struct {
	Field
	// Want is what the value must be, such as "a whole number".
	Want string
}

// WantString is the Want that quotes in a template meet.
const WantString = "a string"

// Says names the field, and what it is and must be. Without show, it gives only the value's type.
func (m Misfit) Says(show bool) string {
	is := typeInWords(reflect.TypeOf(m.Value))
	switch m.Value.(type) {
	case string, bool, int64, float64:
		// A long text is not cut, as a part of it could not be redacted.
		if text := fmt.Sprintf("%#v", m.Value); show && len(text) <= 100 {
			is = text
		}
	}
	return fmt.Sprintf("%s is %s, but must be %s", m.Path, is, m.Want)
}

// Misfits returns the fields that the API server could not decode into a Go type. A decoder stops
// at the first, and names neither its place in a list nor its value, so each field is decoded alone.
func Misfits(object map[string]any, into reflect.Type) (found []Misfit) {
	WalkFields(object, func(f Field) bool {
		decode := func(value any) error {
			data, _ := json.Marshal(f.alone(value)) // it has come from JSON
			return utiljson.Unmarshal(data, reflect.New(into).Interface())
		}
		err := decode(f.Value)
		if err == nil {
			return false
		}
		// A mapping or a list that fits once it is empty has the fault within it.
		switch f.Value.(type) {
		case map[string]any:
			err = decode(map[string]any{})
		case []any:
			err = decode([]any{})
		}
		if err != nil {
			found = append(found, Misfit{f, wanted(err, f.Value)})
		}
		return err == nil
	})
	return found
}

// wanted puts a decoder's error in words that quote nothing.
func wanted(err error, value any) string {
	if wrong, is := errors.AsType[*json.UnmarshalTypeError](err); is {
		if want := typeInWords(wrong.Type); want != typeInWords(reflect.TypeOf(value)) {
			return want
		}
		return "in the range of " + wrong.Type.Kind().String()
	}
	if _, is := errors.AsType[base64.CorruptInputError](err); is {
		return inBase64
	}
	if slices.Contains([]error{resource.ErrFormatWrong, resource.ErrNumeric, resource.ErrSuffix}, err) {
		return "a quantity such as 500m or 2Gi"
	}
	return "in the format that `kubectl explain` gives"
}

const inBase64 = "encoded in base64"

func typeInWords(t reflect.Type) string {
	switch {
	case t == nil:
		return "null"
	case t == reflect.TypeFor[[]byte]():
		return inBase64
	}
	switch t.Kind() {
	case reflect.String:
		return WantString
	case reflect.Bool:
		return "a boolean"
	case reflect.Slice:
		return "a list"
	case reflect.Map, reflect.Struct:
		return "a mapping"
	case reflect.Float32, reflect.Float64:
		return "a number"
	}
	return "a whole number"
}
