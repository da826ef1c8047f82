package main

// #include "call.h"
import "C"

import (
	"context"

	"chubby/client"
	"chubby/internal/wire"
)

// This file has the table of libchubby's calls, and then the Go functions of those that only pass their
// arguments to package client. After a change to the table or to chubby.h, run `make generate`.
//
// Every function of chubby.h has a row. So has each go_ function of bindings/c/src/internal.h, through which
// hand-written C enters Go. The parameters are those of the prototype. A row's form is one of:
//
//	slow     the function and its _start twin. The Go function starts an operation. The last column is the
//	         chubby_op_take call that gives the blocking form its results, if it has any.
//	instant  the Go function answers at once. The last column lists the results, other than op.
//	waits    as instant, but after errWouldBlock the thread waits in C and then tries again.
//	c        written by hand in bindings/c/src.
//	verb     a verb with no C function.
//
// A listed result is required, or optional if it ends in "?". After a failure it is zero, or the value after its
// "=". A chubby_metadata is not listed: it is optional, and a failure leaves it as it was.
// "closes" marks a function that does nothing when its handle is NULL or inherited.
//
// The Go function takes the call and, if there are parameters besides the handle, timeout_ms and op, a struct
// of them that is named after it: holdToken gets a C.hold_token_args.

/*table
# C function               form     Go function        results

# Statuses and memory
chubby_version             c
chubby_strerror            c
chubby_transient           c
chubby_error_detail        c
chubby_free                c

# Operations
chubby_op_wait             waits    opWait
chubby_op_notify           instant  opNotify
chubby_op_cancel           instant  opCancel
chubby_op_free             instant  opFree             closes
chubby_op_take             instant  takeNothing
chubby_op_take_number      instant  takeNumber         number?
chubby_op_take_data        instant  takeData           data length?
chubby_op_take_metadata    instant  takeMetadata
chubby_op_take_details     instant  takeDetails        data?
chubby_op_take_names       instant  takeNames          names count?
chubby_op_take_tree        instant  takeTree           tree
chubby_op_take_acl         instant  takeACL            acl
chubby_op_take_requests    instant  takeRequests       requests count
chubby_op_take_hold        instant  takeHold           hold
chubby_op_take_handle      instant  takeHandle         handle
chubby_op_take_watcher     instant  takeWatcher        watcher
chubby_op_take_follower    instant  takeFollower       follower
chubby_op_take_ticket      instant  takeTicket         ticket
chubby_op_take_registration instant  takeRegistration   registration
chubby_op_take_session     instant  takeSession        session

# Queues of finished operations
chubby_queue_open          c
go_queue_open              instant  queueOpen          queue descriptor=(chubby_descriptor)-1
chubby_queue_add           instant  queueAdd
chubby_queue_next          instant  queueNext          finished
chubby_queue_close         instant  queueClose         closes

# Sessions
chubby_connect             c
chubby_connect_start       c
go_connect                 instant  connect            session
chubby_close               c
go_close                   waits    closeSession       closes
chubby_close_start         instant  startClosing
chubby_cancel_all          instant  cancelAll
chubby_session_state       instant  sessionState       state=CHUBBY_STATE_CLOSED
chubby_session_id          instant  sessionID          id
chubby_session_principal   instant  sessionPrincipal   principal
chubby_session_descriptor  instant  sessionDescriptor  descriptor=(chubby_descriptor)-1
chubby_drain               c
go_drain                   waits    drain
chubby_drain_wait          slow     drainWait
chubby_expire_session      slow     expireSession

# Clients
chubby_client_open         c
go_new_client              instant  newClient          session
chubby_client_session      slow     clientSession      take_session(session)

# Files. The blocking reads are written by hand, since they try the cache first.
chubby_read                c
chubby_read_start          instant  read
go_read_cached             instant  readCached         data length
chubby_read_cached         c
go_copy_cached             instant  copyCached
chubby_stat                c
chubby_stat_start          instant  stat
chubby_stat_cached         instant  statCached
chubby_describe            c
chubby_describe_cached     instant  describeCached     data?
chubby_exists              c
chubby_exists_start        instant  exists
chubby_write               slow     write              take_metadata(metadata, 1)
chubby_list                slow     listNames          take_names(names, count)
chubby_read_tree           slow     readTree           take_tree(tree)
chubby_mkdir               slow     mkdir
chubby_delete              slow     deleteNode
chubby_transaction         slow     transaction        take_metadata(metadata, count)
chubby_acl                 slow     getACL             take_acl(acl)
chubby_set_acl             slow     setACL

# Locks
chubby_lock_acquire        slow     acquire            take_hold(hold)
chubby_hold_valid          c
go_hold_valid              instant  holdValid
chubby_hold_lost           c
go_hold_lost               instant  holdLost
chubby_hold_token          instant  holdToken          token
chubby_hold_remaining      instant  holdRemaining      ms
chubby_hold_sequencer      instant  holdSequencer      sequencer
chubby_hold_wait_invalid   slow     waitInvalid
chubby_hold_wait_valid     slow     waitValid
chubby_hold_set_note       slow     setNote
chubby_hold_release        slow     release            closes
chubby_holders             slow     holders            take_requests(requests, count)
chubby_waiters             slow     waiters            take_requests(requests, count)
chubby_check               slow     check              take_number(token)
chubby_force_release       slow     forceRelease       take_number(holds)
chubby_lock_request        slow     requestLock        take_ticket(ticket)
chubby_ticket_wait         slow     ticketWait         take_hold(hold)
chubby_ticket_cancel       instant  ticketCancel       in_time?
chubby_ticket_close        instant  ticketClose        closes
chubby_campaign_open       instant  campaignOpen       campaign
chubby_campaign_next       slow     campaignNext       take_hold(hold)
chubby_campaign_close      slow     campaignClose      closes

# Handles on nodes
chubby_create              slow     create             take_handle(handle)
chubby_open                slow     open               take_handle(handle)
chubby_handle_instance     instant  handleInstance     instance
chubby_handle_path         instant  handlePath         path
chubby_handle_read         slow     handleRead         take_data(data, length, metadata)
chubby_handle_write        slow     handleWrite        take_metadata(metadata, 1)
chubby_handle_lock         slow     handleLock         take_hold(hold)
chubby_handle_request      slow     handleRequest      take_ticket(ticket)
chubby_handle_close        slow     handleClose        closes

# Registrations
chubby_register            slow     registerFile       take_registration(registration)
chubby_registration_set    slow     registrationSet
chubby_registration_listed instant  registrationListed listed
chubby_registration_close  slow     registrationClose  closes

# Watches
chubby_watch               slow     watch              take_watcher(watcher)
chubby_watch_next          c
go_watch_next              waits    watchNext
chubby_watch_wait          slow     watchWait
chubby_watch_notify        instant  watchNotify
chubby_watch_close         instant  watchClose         closes

# Followers
chubby_follow              slow     follow             take_follower(follower)
chubby_follow_get          instant  followGet          data length? stale?=1
chubby_follow_describe     instant  followDescribe     data? stale?=1
chubby_follow_lock         slow     followLock         take_follower(follower)
chubby_follow_holders      instant  followHolders      requests count stale?=1
chubby_follow_tree         slow     followTree         take_follower(follower)
chubby_follow_nodes        instant  followNodes        tree stale?=1
chubby_follow_wait         slow     followWait         take_number(version)
chubby_follow_close        instant  followClose        closes

# For enter.c and test_leaks.c
-                          verb     stopWaiting
-                          verb     countUsage
*/

// An operation's function runs after the call has returned to C. So each call below first copies what it needs
// out of its arguments, and the function uses only those copies.

// Sessions

func sessionState(c *call, a *C.session_state_args) error {
	*a.state = C.chubby_state(connected(c).client.State())
	return nil
}

func sessionID(c *call, a *C.session_id_args) error {
	*a.id = C.uint64_t(latestSession(c).ID())
	return nil
}

func sessionPrincipal(c *call, a *C.session_principal_args) error {
	*a.principal = newText(latestSession(c).Principal())
	return nil
}

func expireSession(c *call, a *C.expire_session_args) error {
	id, s := uint64(a.id), connected(c)
	return start(c, s, func(ctx context.Context) (nothing, error) {
		current, err := s.client.Session(ctx)
		if err != nil {
			return nothing{}, err
		}
		return nothing{}, current.ExpireSession(ctx, id)
	})
}

// Files

func read(c *call, a *C.read_args) error {
	path, s := text("path", a.path), connected(c)
	return start(c, s, func(ctx context.Context) (file, error) {
		return asFile(s.client.Read(ctx, path))
	})
}

func stat(c *call, a *C.stat_args) error {
	path, s := text("path", a.path), connected(c)
	return start(c, s, func(ctx context.Context) ([]client.Stat, error) {
		return asStats(s.client.Stat(ctx, path))
	})
}

func exists(c *call, a *C.exists_args) error {
	path, s := text("path", a.path), connected(c)
	return start(c, s, func(ctx context.Context) (uint64, error) {
		found, err := s.client.Exists(ctx, path)
		return uint64(bit(found)), err
	})
}

func write(c *call, a *C.write_args) error {
	path, data, options, s := text("path", a.path), contents(a.data, a.length), writeOptions(a.options), connected(c)
	return start(c, s, func(ctx context.Context) ([]client.Stat, error) {
		return asStats(s.client.Write(ctx, path, data, options))
	})
}

func listNames(c *call, a *C.list_names_args) error {
	path, s := text("path", a.path), connected(c)
	return start(c, s, func(ctx context.Context) ([]string, error) {
		return s.client.List(ctx, path)
	})
}

func mkdir(c *call, a *C.mkdir_args) error {
	path, s := text("path", a.path), connected(c)
	return start(c, s, func(ctx context.Context) (nothing, error) {
		return nothing{}, s.client.Mkdir(ctx, path)
	})
}

func deleteNode(c *call, a *C.delete_node_args) error {
	path, options, s := text("path", a.path), changeOptions(a.options, C.CHUBBY_RECURSIVE), connected(c)
	return start(c, s, func(ctx context.Context) (nothing, error) {
		return nothing{}, s.client.Delete(ctx, path, options)
	})
}

func transaction(c *call, a *C.transaction_args) error {
	txn, s := steps(a.steps, a.count), connected(c)
	return start(c, s, func(ctx context.Context) ([]client.Stat, error) {
		return s.client.Commit(ctx, txn)
	})
}

func getACL(c *call, a *C.get_acl_args) error {
	path, s := text("path", a.path), connected(c)
	return start(c, s, func(ctx context.Context) (client.ACL, error) {
		return s.client.ACL(ctx, path)
	})
}

func setACL(c *call, a *C.set_acl_args) error {
	acl, path, s := accessLists(a.acl), text("path", a.path), connected(c)
	return start(c, s, func(ctx context.Context) (nothing, error) {
		return nothing{}, s.client.SetACL(ctx, path, acl)
	})
}

// Locks

func acquire(c *call, a *C.acquire_args) error {
	path, options, s := text("path", a.path), lockOptions(a.options, c.timeout_ms == 0), connected(c)
	return start(c, s, func(ctx context.Context) (*hold, error) {
		held, err := s.client.Lock(ctx, path, options)
		return &hold{owned{s}, held, nil}, err
	})
}

func holdValid(c *call, a *C.hold_valid_args) error {
	*a.valid = C.int(bit(find[*hold](c).Valid()))
	return nil
}

func holdLost(c *call, a *C.hold_lost_args) error {
	*a.lost = C.int(bit(find[*hold](c).Lost()))
	return nil
}

func holdRemaining(c *call, a *C.hold_remaining_args) error {
	*a.ms = C.int64_t(max(0, find[*hold](c).Remaining().Milliseconds()))
	return nil
}

func holdToken(c *call, a *C.hold_token_args) error {
	*a.token = C.uint64_t(find[*hold](c).Token())
	return nil
}

func holdSequencer(c *call, a *C.hold_sequencer_args) error {
	*a.sequencer = newText(find[*hold](c).Sequencer())
	return nil
}

func waitInvalid(c *call) error {
	h := find[*hold](c)
	return startWait(c, h.session, h.WaitInvalid)
}

func waitValid(c *call) error {
	h := find[*hold](c)
	return startWait(c, h.session, h.WaitValid)
}

func setNote(c *call, a *C.set_note_args) error {
	h, note := find[*hold](c), byteString("the note", a.note, a.length, wire.MaxNoteBytes)
	return start(c, h.session, func(ctx context.Context) (nothing, error) {
		return nothing{}, h.SetNote(ctx, note)
	})
}

func release(c *call) error {
	h := closeHandle[*hold](c)
	return start(c, h.session, func(ctx context.Context) (nothing, error) {
		return nothing{}, h.Release(ctx)
	})
}

func holders(c *call, a *C.holders_args) error {
	path, s := text("path", a.path), connected(c)
	return start(c, s, func(ctx context.Context) ([]client.Request, error) {
		return s.client.Holders(ctx, path)
	})
}

func waiters(c *call, a *C.waiters_args) error {
	path, s := text("path", a.path), connected(c)
	return start(c, s, func(ctx context.Context) ([]client.Request, error) {
		return s.client.Waiters(ctx, path)
	})
}

func check(c *call, a *C.check_args) error {
	sequencer := text("the sequencer", a.sequencer)
	options := client.CheckOptions{
		Path:      optionalText("path", a.path),
		Exclusive: onlyFlags(a.flags, C.CHUBBY_EXCLUSIVE).has(C.CHUBBY_EXCLUSIVE),
	}
	s := connected(c)
	return start(c, s, func(ctx context.Context) (uint64, error) {
		return s.client.Check(ctx, sequencer, options)
	})
}

func forceRelease(c *call, a *C.force_release_args) error {
	path, s := text("path", a.path), connected(c)
	return start(c, s, func(ctx context.Context) (uint64, error) {
		holds, err := s.client.ForceRelease(ctx, path)
		return uint64(holds), err
	})
}

// Handles on nodes

func create(c *call, a *C.create_args) error {
	path, data := text("path", a.path), contents(a.data, a.length)
	f := onlyFlags(a.flags, C.CHUBBY_EPHEMERAL|C.CHUBBY_REPLACE|C.CHUBBY_SEQUENTIAL)
	options := client.CreateOptions{Ephemeral: f.has(C.CHUBBY_EPHEMERAL), Replace: f.has(C.CHUBBY_REPLACE), Sequential: f.has(C.CHUBBY_SEQUENTIAL)}
	s := connected(c)
	return start(c, s, func(ctx context.Context) (*nodeHandle, error) {
		h, err := s.client.Create(ctx, path, data, options)
		return &nodeHandle{owned: owned{s}, Handle: h, created: true}, err
	})
}

func open(c *call, a *C.open_args) error {
	path, s := text("path", a.path), connected(c)
	return start(c, s, func(ctx context.Context) (*nodeHandle, error) {
		h, err := s.client.Open(ctx, path)
		return &nodeHandle{owned: owned{s}, Handle: h}, err
	})
}

func handleInstance(c *call, a *C.handle_instance_args) error {
	*a.instance = C.uint64_t(find[*nodeHandle](c).Instance())
	return nil
}

func handlePath(c *call, a *C.handle_path_args) error {
	*a.path = newText(find[*nodeHandle](c).Path())
	return nil
}

func handleRead(c *call) error {
	h := find[*nodeHandle](c)
	return start(c, h.session, func(ctx context.Context) (file, error) {
		return asFile(h.Read(ctx))
	})
}

func handleWrite(c *call, a *C.handle_write_args) error {
	h, data, options := find[*nodeHandle](c), contents(a.data, a.length), writeOptions(a.options)
	return start(c, h.session, func(ctx context.Context) ([]client.Stat, error) {
		return asStats(h.Write(ctx, data, options))
	})
}

func handleLock(c *call, a *C.handle_lock_args) error {
	h, options := find[*nodeHandle](c), lockOptions(a.options, c.timeout_ms == 0)
	return start(c, h.session, func(ctx context.Context) (*hold, error) {
		held, err := h.Lock(ctx, options)
		return &hold{h.owned, held, nil}, err
	})
}

func handleClose(c *call) error {
	h := closeHandle[*nodeHandle](c)
	return start(c, h.session, func(ctx context.Context) (nothing, error) {
		return nothing{}, h.Close(ctx)
	})
}

// Watches

func watch(c *call, a *C.watch_args) error {
	path, recursive, s := text("path", a.path), onlyFlags(a.flags, C.CHUBBY_RECURSIVE).has(C.CHUBBY_RECURSIVE), connected(c)
	return start(c, s, func(ctx context.Context) (*watcher, error) {
		w, err := s.client.Watch(ctx, path, recursive)
		if err != nil {
			return nil, err
		}
		return newWatcher(s, w), nil
	})
}

func watchClose(c *call) error {
	closeHandle[*watcher](c).giveBack(context.Background())
	return nil
}
