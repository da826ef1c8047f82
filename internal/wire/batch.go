package wire

import "fmt"

// ParseBatch reads a log entry, and refuses one that this build could not apply as its master did.
func ParseBatch(data []byte) (*Batch, error) {
	batch := &Batch{}
	if err := batch.UnmarshalVT(data); err != nil {
		return nil, err
	}
	switch {
	case batch.Version > NewestCellVersion:
		return nil, fmt.Errorf("it has version %d, and this build runs up to %d; upgrade this member", batch.Version, NewestCellVersion)
	case batch.Version <= CellVersion1:
		// A master of version 1 logged whatever fields a client sent, and its replicas all ignored
		// those that they did not know. Replaying such a log must ignore them too.
		return batch, nil
	}
	known := len(batch.unknownFields) == 0
	for _, c := range batch.Commands {
		known = known && c.Needs() <= batch.Version
	}
	if !known {
		return nil, fmt.Errorf("it holds something that this build does not know as part of version %d; run the master's build of Chubby on this member", batch.Version)
	}
	return batch, nil
}
