package query

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"
	"unsafe"

	duckdb "github.com/duckdb/duckdb-go-bindings"
	"github.com/google/uuid"
)

// reader returns one row of a vector as a plain Go value, which shares no memory with DuckDB.
type reader func(row int) any

func newReader(vector duckdb.Vector) (reader, error) {
	typ := duckdb.VectorGetColumnType(vector)
	defer duckdb.DestroyLogicalType(&typ)
	read, err := nestedReader(vector, typ)
	validity := duckdb.VectorGetValidity(vector)
	if err != nil || validity == nil {
		return read, err
	}
	return func(row int) any {
		if !duckdb.ValidityMaskValueIsValid(validity, duckdb.IdxT(row)) {
			return nil
		}
		return read(row)
	}, nil
}

// cells reads a vector whose data is an array of T.
func cells[T any](vector duckdb.Vector, convert func(T) any) reader {
	data := duckdb.VectorGetData(vector)
	return func(row int) any {
		var cell T
		return convert(*(*T)(unsafe.Add(data, uintptr(row)*unsafe.Sizeof(cell))))
	}
}

func nestedReader(vector duckdb.Vector, typ duckdb.LogicalType) (reader, error) {
	switch id := duckdb.GetTypeId(typ); id {
	case duckdb.TypeList, duckdb.TypeMap:
		element, err := newReader(duckdb.ListVectorGetChild(vector))
		return cells(vector, func(entry duckdb.ListEntry) any {
			offset, length := duckdb.ListEntryMembers(&entry)
			if id == duckdb.TypeMap {
				return mapOf(element.slice(int(offset), int(length)))
			}
			return element.slice(int(offset), int(length))
		}), err
	case duckdb.TypeArray:
		element, err := newReader(duckdb.ArrayVectorGetChild(vector))
		length := int(duckdb.ArrayTypeArraySize(typ))
		return func(row int) any { return element.slice(row*length, length) }, err
	case duckdb.TypeStruct:
		return structReader(vector, typ)
	case duckdb.TypeDecimal:
		digits, err := scalarReader(vector, duckdb.DecimalInternalType(typ))
		scale := duckdb.DecimalScale(typ)
		return func(row int) any { return decimal(digits(row), scale) }, err
	case duckdb.TypeEnum:
		index, err := scalarReader(vector, duckdb.EnumInternalType(typ))
		words := make([]string, duckdb.EnumDictionarySize(typ))
		for i := range words {
			words[i] = duckdb.EnumDictionaryValue(typ, duckdb.IdxT(i))
		}
		return func(row int) any { return words[index(row).(int64)] }, err
	default:
		return scalarReader(vector, id)
	}
}

func (read reader) slice(offset, length int) []any {
	values := make([]any, length)
	for i := range values {
		values[i] = read(offset + i)
	}
	return values
}

func mapOf(entries []any) map[string]any {
	values := make(map[string]any, len(entries))
	for _, entry := range entries {
		entry := entry.(map[string]any)
		if at, ok := entry["key"].(time.Time); ok {
			entry["key"] = at.Format(time.RFC3339Nano)
		}
		values[fmt.Sprint(entry["key"])] = entry["value"]
	}
	return values
}

func structReader(vector duckdb.Vector, typ duckdb.LogicalType) (reader, error) {
	fields := map[string]reader{}
	for i := range duckdb.StructTypeChildCount(typ) {
		field, err := newReader(duckdb.StructVectorGetChild(vector, i))
		if err != nil {
			return nil, err
		}
		name := duckdb.StructTypeChildName(typ, i)
		if name == "" { // As in (1, 2).
			name = strconv.Itoa(int(i) + 1)
		}
		fields[name] = field
	}
	return func(row int) any {
		values := make(map[string]any, len(fields))
		for name, field := range fields {
			values[name] = field(row)
		}
		return values
	}, nil
}

func scalarReader(vector duckdb.Vector, id duckdb.Type) (reader, error) {
	switch id {
	case duckdb.TypeSQLNull:
		return func(int) any { return nil }, nil
	case duckdb.TypeBoolean:
		return cells(vector, func(v bool) any { return v }), nil
	case duckdb.TypeTinyInt:
		return cells(vector, integer[int8]), nil
	case duckdb.TypeSmallInt:
		return cells(vector, integer[int16]), nil
	case duckdb.TypeInteger:
		return cells(vector, integer[int32]), nil
	case duckdb.TypeBigInt:
		return cells(vector, integer[int64]), nil
	case duckdb.TypeUTinyInt:
		return cells(vector, integer[uint8]), nil
	case duckdb.TypeUSmallInt:
		return cells(vector, integer[uint16]), nil
	case duckdb.TypeUInteger:
		return cells(vector, integer[uint32]), nil
	case duckdb.TypeUBigInt:
		return cells(vector, func(v uint64) any { return huge(new(big.Int), v) }), nil
	case duckdb.TypeHugeInt:
		return cells(vector, func(v halves) any { return huge(big.NewInt(int64(v.upper)), v.lower) }), nil
	case duckdb.TypeUHugeInt:
		return cells(vector, func(v halves) any { return huge(new(big.Int).SetUint64(v.upper), v.lower) }), nil
	case duckdb.TypeFloat:
		return cells(vector, widenFloat), nil
	case duckdb.TypeDouble:
		return cells(vector, finite), nil
	case duckdb.TypeVarchar:
		return cells(vector, func(v duckdb.StringT) any { return duckdb.StringTData(&v) }), nil
	case duckdb.TypeBlob:
		return cells(vector, func(v duckdb.StringT) any { return fmt.Sprintf(`\x%x`, duckdb.StringTData(&v)) }), nil
	case duckdb.TypeUUID:
		return cells(vector, uuidText), nil
	case duckdb.TypeTimestampS:
		return cells(vector, timestamp(time.Second)), nil
	case duckdb.TypeTimestampMS:
		return cells(vector, timestamp(time.Millisecond)), nil
	case duckdb.TypeTimestamp, duckdb.TypeTimestampTZ:
		return cells(vector, timestamp(time.Microsecond)), nil
	case duckdb.TypeTimestampNS, duckdb.TypeTimestampTZNS:
		return cells(vector, timestamp(time.Nanosecond)), nil
	case duckdb.TypeDate:
		return cells(vector, dateText), nil
	case duckdb.TypeTime:
		return cells(vector, func(micros int64) any { return clock(micros) }), nil
	case duckdb.TypeInterval:
		return cells(vector, intervalText), nil
	default:
		return nil, errors.New("its type cannot be shown: cast it to VARCHAR")
	}
}

func integer[T int8 | int16 | int32 | int64 | uint8 | uint16 | uint32](v T) any { return int64(v) }

// halves is a 128-bit integer as DuckDB lays it out.
type halves struct{ lower, upper uint64 }

// huge returns upper<<64 + lower in the plainest type that holds it.
func huge(upper *big.Int, lower uint64) any {
	n := upper.Lsh(upper, 64).Add(upper, new(big.Int).SetUint64(lower))
	if n.IsInt64() {
		return n.Int64()
	}
	return n
}

func decimal(digits any, scale uint8) any {
	if scale == 0 {
		return digits
	}
	// Parsing rounds once, where dividing would round twice. No decimal is out of range.
	v, _ := strconv.ParseFloat(fmt.Sprintf("%de-%d", digits, scale), 64)
	return v
}

func finite(v float64) any {
	if math.IsNaN(v) || math.IsInf(v, 0) {
		return nil
	}
	return v
}

// widenFloat goes through the shortest decimal, so that 0.1 does not become 0.10000000149011612.
func widenFloat(v float32) any {
	wide, _ := strconv.ParseFloat(strconv.FormatFloat(float64(v), 'g', -1, 32), 64)
	return finite(wide)
}

func uuidText(v halves) any {
	// DuckDB flips the top bit, to sort UUIDs as signed numbers.
	return uuid.UUID(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, v.upper^1<<63), v.lower)).String()
}

// timestamp gives nil for the infinities, and text for years that JSON's times cannot hold.
func timestamp(unit time.Duration) func(int64) any {
	perSecond := int64(time.Second / unit)
	return func(count int64) any {
		if count == math.MaxInt64 || count == -math.MaxInt64 {
			return nil
		}
		t := time.Unix(count/perSecond, count%perSecond*int64(unit)).UTC()
		if year := t.Year(); year < 0 || year > 9999 {
			return t.Format(time.RFC3339Nano)
		}
		return t
	}
}

func dateText(days int32) any {
	if days == math.MaxInt32 || days == -math.MaxInt32 {
		return nil
	}
	return time.Unix(int64(days)*24*60*60, 0).UTC().Format(time.DateOnly)
}

// clock formats microseconds as hours, minutes and seconds: "-100:02:03.5".
func clock(micros int64) string {
	sign, size := "", uint64(micros)
	if micros < 0 {
		sign, size = "-", -size
	}
	seconds := size / 1e6
	fraction := strings.TrimRight(fmt.Sprintf(".%06d", size%1e6), "0.")
	return fmt.Sprintf("%s%02d:%02d:%02d%s", sign, seconds/3600, seconds/60%60, seconds%60, fraction)
}

// intervalText writes an interval as DuckDB does: "1 month 2 days 00:00:00.05".
func intervalText(v duckdb.Interval) any {
	months, days, micros := duckdb.IntervalMembers(&v)
	var parts []string
	for i, n := range []int32{months / 12, months % 12, days} {
		switch unit := []string{"year", "month", "day"}[i]; n {
		case 0:
		case 1, -1:
			parts = append(parts, fmt.Sprintf("%d %s", n, unit))
		default:
			parts = append(parts, fmt.Sprintf("%d %ss", n, unit))
		}
	}
	if micros != 0 || len(parts) == 0 {
		parts = append(parts, clock(micros))
	}
	return strings.Join(parts, " ")
}
