package protobuf

import (
	"maps"
	"slices"
	"sync"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/apipb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"
	"google.golang.org/protobuf/types/known/sourcecontextpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/typepb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

var builtIn struct {
	once  sync.Once
	files *protoregistry.Files
}

// builtInFiles returns the files that a schema may import without a reference. They are built on first use.
func (l *loader) builtInFiles() *protoregistry.Files {
	if l.wellKnown != nil {
		return l.wellKnown
	}
	builtIn.once.Do(func() {
		files, err := linkBuiltInFiles()
		if err != nil {
			panic("the built-in Protobuf files are invalid: " + err.Error())
		}
		builtIn.files = files
	})
	return builtIn.files
}

func linkBuiltInFiles() (*protoregistry.Files, error) {
	l := newLoader(builtInSources())
	l.wellKnown = new(protoregistry.Files)
	for _, file := range []protoreflect.FileDescriptor{
		anypb.File_google_protobuf_any_proto,
		apipb.File_google_protobuf_api_proto,
		descriptorpb.File_google_protobuf_descriptor_proto,
		durationpb.File_google_protobuf_duration_proto,
		emptypb.File_google_protobuf_empty_proto,
		fieldmaskpb.File_google_protobuf_field_mask_proto,
		sourcecontextpb.File_google_protobuf_source_context_proto,
		structpb.File_google_protobuf_struct_proto,
		timestamppb.File_google_protobuf_timestamp_proto,
		typepb.File_google_protobuf_type_proto,
		wrapperspb.File_google_protobuf_wrappers_proto,
	} {
		if err := l.wellKnown.RegisterFile(file); err != nil {
			return nil, err
		}
		l.loadBuiltIn(file.Path())
	}
	for _, path := range slices.Sorted(maps.Keys(l.references)) {
		if _, err := l.load(path); err != nil {
			return nil, err
		}
	}
	return l.link()
}

// builtInSources returns minimal .proto text for Google's common types and Confluent's types.
// Importing the generated Go packages would slow the start of every broker.
func builtInSources() map[string]string {
	sources := map[string]string{
		"confluent/meta.proto": `syntax = "proto3"; package confluent;
			message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; repeated Rule rules = 4; }
			message Rule { string name = 1; string doc = 2; string expr = 3; string sql = 4; }
			extend google.protobuf.FileOptions { Meta file_meta = 1088; }
			extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
			extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
			extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
			extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }`,
		"confluent/type/decimal.proto": `syntax = "proto3"; package confluent.type;
			message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }`,
		// Some clients have the same type under this path.
		"confluent/types/decimal.proto": `syntax = "proto3"; import public "confluent/type/decimal.proto";`,
		"confluent/type/variant.proto": `syntax = "proto3"; package confluent.type;
			message Variant { bytes metadata = 1; bytes value = 2; }`,
	}
	for name, body := range map[string]string{
		"calendar_period": `enum CalendarPeriod { CALENDAR_PERIOD_UNSPECIFIED = 0;
			DAY = 1; WEEK = 2; FORTNIGHT = 3; MONTH = 4; QUARTER = 5; HALF = 6; YEAR = 7; }`,
		"color": `message Color { float red = 1; float green = 2; float blue = 3; google.protobuf.FloatValue alpha = 4; }`,
		"date":  `message Date { int32 year = 1; int32 month = 2; int32 day = 3; }`,
		"datetime": `message DateTime { int32 year = 1; int32 month = 2; int32 day = 3;
			int32 hours = 4; int32 minutes = 5; int32 seconds = 6; int32 nanos = 7;
			oneof time_offset { google.protobuf.Duration utc_offset = 8; TimeZone time_zone = 9; } }
			message TimeZone { string id = 1; string version = 2; }`,
		"dayofweek": `enum DayOfWeek { DAY_OF_WEEK_UNSPECIFIED = 0;
			MONDAY = 1; TUESDAY = 2; WEDNESDAY = 3; THURSDAY = 4; FRIDAY = 5; SATURDAY = 6; SUNDAY = 7; }`,
		"decimal":        `message Decimal { string value = 1; }`,
		"expr":           `message Expr { string expression = 1; string title = 2; string description = 3; string location = 4; }`,
		"fraction":       `message Fraction { int64 numerator = 1; int64 denominator = 2; }`,
		"interval":       `message Interval { google.protobuf.Timestamp start_time = 1; google.protobuf.Timestamp end_time = 2; }`,
		"latlng":         `message LatLng { double latitude = 1; double longitude = 2; }`,
		"localized_text": `message LocalizedText { string text = 1; string language_code = 2; }`,
		"money":          `message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }`,
		"month": `enum Month { MONTH_UNSPECIFIED = 0; JANUARY = 1; FEBRUARY = 2; MARCH = 3; APRIL = 4; MAY = 5; JUNE = 6;
			JULY = 7; AUGUST = 8; SEPTEMBER = 9; OCTOBER = 10; NOVEMBER = 11; DECEMBER = 12; }`,
		"phone_number": `message PhoneNumber { message ShortCode { string region_code = 1; string number = 2; }
			oneof kind { string e164_number = 1; ShortCode short_code = 2; } string extension = 3; }`,
		"postal_address": `message PostalAddress { int32 revision = 1; string region_code = 2; string language_code = 3;
			string postal_code = 4; string sorting_code = 5; string administrative_area = 6; string locality = 7;
			string sublocality = 8; repeated string address_lines = 9; repeated string recipients = 10; string organization = 11; }`,
		"quaternion": `message Quaternion { double x = 1; double y = 2; double z = 3; double w = 4; }`,
		"timeofday":  `message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }`,
	} {
		sources["google/type/"+name+".proto"] = `syntax = "proto3"; package google.type; ` + body
	}
	return sources
}
