package fair

import (
	"math/rand/v2"
	"testing"
)

func TestANewcomerPassesABacklog(t *testing.T) {
	var q Queue[string]
	for range 100 {
		q.Push("flood", "flood")
	}
	for range 50 {
		q.Pop(1 << 20)
		q.Push("bystander", "bystander")
		if got := q.Peek(); got != "bystander" {
			t.Fatalf("%s went first", got)
		}
		q.Pop(100)
	}
}

func TestAnOwnerWithOneItemAtATimeKeepsNobodyOut(t *testing.T) {
	var q Queue[string]
	for range 100 {
		q.Push("backlog", "backlog")
	}
	served := map[string]int{}
	q.Push("eager", "eager")
	for range 90 {
		owner := q.Peek()
		q.Pop(1000)
		if served[owner]++; owner == "eager" {
			q.Push("eager", "eager")
		}
	}
	if served["backlog"] < 29 || served["eager"] < 29 {
		t.Errorf("served %v", served)
	}
}

func TestSharesAreEqualByCostAndEachOwnersOrderIsKept(t *testing.T) {
	type numbered struct {
		owner        string
		number, cost int
	}
	var q Queue[numbered]
	random, pushed, popped, spent := rand.New(rand.NewPCG(1, 2)), map[string]int{}, map[string]int{}, map[string]int{}
	push := func(owner string) {
		cost := 1 + random.IntN(map[string]int{"a": 10, "b": 100, "c": 1000}[owner])
		q.Push(owner, numbered{owner, pushed[owner], cost})
		pushed[owner]++
	}
	for range 5 {
		push("a")
		push("b")
		push("c")
	}
	for range 20_000 {
		got := q.Peek()
		if q.Pop(got.cost); got.number != popped[got.owner] || q.Len() != 14 {
			t.Fatalf("got %v, with %d left", got, q.Len())
		}
		popped[got.owner]++
		spent[got.owner] += got.cost
		push(got.owner)
	}
	if low, high := min(spent["a"], spent["b"], spent["c"]), max(spent["a"], spent["b"], spent["c"]); high-low > 1000 {
		t.Errorf("the shares are %v", spent)
	}
}
