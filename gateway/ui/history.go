package ui

import (
	"context"
	"slices"
	"strconv"
	"time"

	"chubby/client"
	"chubby/gateway/web"
)

// searchedRecords is how far back one screenful of a search looks. The cell applies the other filters itself.
const searchedRecords = 10_000

type historyView struct {
	Records      []client.HistoryRecord `json:"records"` // the latest first
	Earlier      uint64                 `json:"earlier"` // the value of before for the next screenful; 0 if there is none
	DroppedUntil time.Time              `json:"dropped_until,omitzero"`
}

func (s *Server) history(ctx context.Context, q *web.Query) (any, error) {
	options, words := q.History(), searchOf(q)
	if q.Err != nil {
		return nil, q.Err
	}
	return s.records(ctx, options, words)
}

func (s *Server) records(ctx context.Context, options client.HistoryOptions, words search) (historyView, error) {
	session, err := s.cell.Session(ctx)
	if err != nil {
		return historyView{}, err
	}
	if options.Limit = pageSize; len(words) > 0 {
		options.Limit = searchedRecords
	}
	page, err := session.History(ctx, options)
	view := historyView{[]client.HistoryRecord{}, page.Earlier, page.DroppedUntil}
	for _, r := range slices.Backward(page.Records) {
		if len(view.Records) == pageSize {
			view.Earlier = view.Records[pageSize-1].Number
			break
		}
		if words.finds(func() []string { return []string{r.Action, r.Path, r.Principal, r.Host, strconv.Itoa(r.PID), r.Detail} }) {
			view.Records = append(view.Records, r)
		}
	}
	return view, err
}
