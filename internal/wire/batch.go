package wire

import "fmt"

// BatchVersion is the version of the log entries that this build writes, and the newest it reads.
const BatchVersion = 1

// ParseBatch reads a log entry.
func ParseBatch(data []byte) (*Batch, error) {
	batch := &Batch{}
	if err := batch.UnmarshalVT(data); err != nil {
		return nil, err
	}
	if batch.Version > BatchVersion {
		return nil, fmt.Errorf("it has version %d, and this build reads up to %d; upgrade this member", batch.Version, BatchVersion)
	}
	return batch, nil
}
