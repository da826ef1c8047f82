package files

import (
	"fmt"
	"testing"

	"chubby/client"
	"chubby/tests/cell"
)

// startWithTree returns an agent, and a session on it, of a cell that has so many files of 16 bytes under /t.
func startWithTree(b *testing.B, files int) (*cell.Member, *client.Session) {
	c := cell.Start(b, cell.Options{Replicas: 3})
	agent := c.AddAgent()
	s := agent.Connect(long)
	for first := 0; first < files; first += 1000 {
		var txn client.Txn
		for n := first; n < first+1000; n++ {
			txn.Write("/t/"+name(n), []byte("10.200.30.40:800"), nil)
		}
		_, err := s.Commit(b.Context(), &txn)
		cell.OK(b, err)
	}
	return agent, s
}

func BenchmarkReadTree(b *testing.B) {
	for _, files := range []int{10000, 300000} {
		b.Run(fmt.Sprint(files, " files"), func(b *testing.B) {
			_, s := startWithTree(b, files)
			for b.Loop() {
				_, err := s.ReadTree(b.Context(), "/t")
				cell.OK(b, err)
			}
		})
	}
}

// BenchmarkFollowTree times one write, until the last follower has it.
func BenchmarkFollowTree(b *testing.B) {
	for _, size := range []struct{ files, followers int }{{1000, 1}, {300000, 1}, {10000, 200}} {
		b.Run(fmt.Sprintf("%d files, %d followers", size.files, size.followers), func(b *testing.B) {
			agent, s := startWithTree(b, size.files)
			followers := make([]*client.TreeFollower, size.followers)
			for i := range followers {
				var err error
				followers[i], err = agent.Connect(long).FollowTree(b.Context(), "/t")
				cell.OK(b, err)
			}
			for b.Loop() {
				cell.Write(b, s, "/t/changing", "x")
				for _, f := range followers {
					_, err := f.Next(b.Context())
					cell.OK(b, err)
				}
			}
		})
	}
}
