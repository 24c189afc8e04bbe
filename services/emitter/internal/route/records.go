package route

import "github.com/crashfeed/crashfeed/services/internal/record"

// ToldKind is what the bucket TOLD holds.
var ToldKind = record.Kind[Told]{Name: "told", Version: 1}
