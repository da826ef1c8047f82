// Command etcd is the etcd server that the benchmark compares with. It is a
// module of its own so that it builds with the dependencies etcd chose.
package main

import (
	"os"

	"go.etcd.io/etcd/server/v3/etcdmain"
)

func main() { etcdmain.Main(os.Args) }
