package enrol

import (
	"chubby/internal/pki"
	"chubby/internal/wire"
)

// SignCredential completes an administrator's command to add a credential, before it is proposed. It gives
// the credential its ID, and its certificate followed by the authority's.
func (s *Server) SignCredential(credential *wire.Credential) error {
	roster := s.roster()
	authority, _, err := s.config.Keys.Current(roster)
	if err != nil {
		return err
	}
	id := pki.Identity{ID: pki.NewID(), Name: credential.Name, Role: pki.ClientRole(credential.Admin)}
	certificate, err := sign(authority, id, credential.PublicKey)
	if err != nil {
		return err
	}
	// The client writes the replicas' addresses into the credentials file. The roster records the same ones,
	// so that removing a member can warn of credentials that are left with none.
	if addresses := s.config.Addresses(); len(credential.Addresses) == 0 && s.config.Cell.Version() >= wire.CellVersion2 {
		credential.Addresses = addresses[:min(len(addresses), wire.MaxCredentialAddresses)]
	}
	credential.Id, credential.Certificate = id.ID, append(certificate, authority.Certificate()...)
	credential.Generation = roster.Keys.Current().GetGeneration()
	return nil
}
