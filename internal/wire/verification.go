package wire

import "bytes"

// Differing returns the names of the replicas that gave a sum other than the agreed one. If none is
// agreed and there are several sums, that is all who gave one.
func (v *Verification) Differing() (names []string) {
	sums := map[string]bool{}
	for _, r := range v.GetReplicas() {
		if len(r.Sum) > 0 && !bytes.Equal(r.Sum, v.Agreed) {
			names, sums[string(r.Sum)] = append(names, r.Name), true
		}
	}
	if len(v.GetAgreed()) == 0 && len(sums) < 2 {
		return nil
	}
	return names
}

// Silent returns the names of the replicas that gave no sum.
func (v *Verification) Silent() (names []string) {
	for _, r := range v.GetReplicas() {
		if len(r.Sum) == 0 {
			names = append(names, r.Name)
		}
	}
	return names
}
