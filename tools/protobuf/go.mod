module chubby/tools/protobuf

go 1.26.8

tool (
	github.com/planetscale/vtprotobuf/cmd/protoc-gen-go-vtproto
	google.golang.org/protobuf/cmd/protoc-gen-go
)

// Keep vtprotobuf and protobuf at the versions of the product's go.mod, whose libraries run the generated code.
require (
	github.com/bufbuild/protocompile v0.14.1
	github.com/planetscale/vtprotobuf v0.6.0 // indirect
	google.golang.org/protobuf v1.36.12
)

require golang.org/x/sync v0.8.0 // indirect
