package command

import (
	"testing"

	"chubby/tests/cell"
)

func TestMain(m *testing.M) { cell.Main(m) }
