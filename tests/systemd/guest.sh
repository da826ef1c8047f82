#!/bin/bash
# Runs as root inside the virtual machine, once for each of its two boots.
set -Eeu
[ "$(cat /proc/sys/kernel/hostname)" = guest ] && [ -f /test/chubby.deb ] || { echo "only for 'make test-systemd'" >&2; exit 1; }
trap 'echo "FAILED at line $LINENO: $BASH_COMMAND"; journalctl -u chubby -n 20 --no-pager' ERR

# The path has all that a unit file or the library's template could take for syntax.
odd='/srv/odd %n $HOME ${X} {{Name}} ;'

# as USER COMMAND... runs a command with that user's groups and no settings.
as() { setpriv --reuid "$1" --regid "$1" --init-groups --reset-env "${@:2}"; }
unit() { systemctl show --value --property "$1" chubby; }
same() { diff <(echo "$1") <(echo "$2"); }
missing() { [ ! -e "$1" ]; }

# refused CODE WORDS COMMAND... wants that exit code, and those words in the output.
refused() {
	local code=0 said
	said=$("${@:3}" 2>&1) || code=$?
	[ "$code" = "$1" ] && [[ $said == *"$2"* ]] || { echo "wanted $1 and '$2', got $code: $said"; return 1; }
}

eventually() {
	local deadline=$((SECONDS + 120))
	until "$@" &>/dev/null; do
		[ $SECONDS -lt $deadline ]
		sleep 0.2
	done
}

# traces lists what an installation could leave.
traces() {
	cat /etc/passwd /etc/group
	find /etc/systemd /etc/tmpfiles.d /var/lib /srv /run -maxdepth 3 \( -name '*chubby*' -o -path '/srv/*' \) -not -path '/var/lib/dpkg/*' | sort
	unit LoadState
}

# installation lists what a rerun must not touch.
installation() {
	unit InvocationID
	stat -c '%n %i %y %U %a' /etc/passwd /etc/group /etc/systemd/system/chubby.service /etc/tmpfiles.d/chubby.conf \
		/run/chubby/chubby.sock "$1/chubby.toml" "$1/member/identity.json"
}

serves_its_data() { same precious "$(as alice chubby --timeout 60s cat /kept)"; }
runs_anew() { [ "$(unit InvocationID)" != "$1" ] && chubby service status; }

the_package_installs_no_service() {
	dpkg -i /test/chubby.deb >/dev/null
	refused 1 'not installed' chubby service status
	refused 1 'not installed' chubby service start
	refused 64 'holds no member' chubby service install
	ldconfig -p | grep -q libchubby.so.1
	ls /usr/include/chubby.h /usr/share/man/man1/chubby-service-install.1.gz /usr/share/bash-completion/completions/chubby >/dev/null
	grep -q 'Mozilla Public License' /usr/share/doc/chubby/THIRD-PARTY-NOTICES.txt
	useradd alice
	useradd bob
	refused 77 'only root' as bob chubby service install --init
}

a_failed_install_leaves_nothing() {
	local before
	before=$(traces)
	cp /usr/bin/chubby /root/
	refused 64 'cannot run /root/chubby' /root/chubby service install --init
	same "$before" "$(traces)"
	refused 64 'choose another with --name' chubby service install --init --data /srv/a/b --name 'a@b'
	same "$before" "$(traces)"

	mkdir /run/systemd/system/chubby.service.d
	printf '[Service]\nExecStartPre=/bin/sh -c "echo staged failure; exit 1"\n' >/run/systemd/system/chubby.service.d/fail.conf
	refused 1 'staged failure' chubby service install --init
	rm -r /run/systemd/system/chubby.service.d
	same "$before" "$(traces)"
}

one_command_installs_it() {
	(umask 077 && chubby service install --init --listen 127.0.0.1)
	same chubby "$(stat -c %U "/proc/$(unit MainPID)")"
	same 'chubby 700' "$(stat -c '%U %a' /var/lib/chubby)"
	grep -q '^Max open files  *524288' "/proc/$(unit MainPID)/limits"
	systemd-analyze security --threshold=20 chubby | tail -n 1
	systemd-analyze security --threshold=20 chubby >/dev/null
	same '' "$(systemd-analyze verify --man=no chubby.service 2>&1)"
	as bob chubby service status
}

only_the_group_gets_in() {
	usermod -aG chubby alice
	same locked "$(as alice chubby --timeout 60s lock /jobs/report echo locked)"
	as alice chubby put /kept precious
	refused 77 'join the group' as bob chubby lock /jobs/report true
	refused 77 '' as alice chubby invite replica
	refused 1 'Permission denied' as alice cat /var/lib/chubby/member/identity.json
	chubby invite replica >/dev/null
}

a_rerun_changes_nothing() {
	local before
	before=$(installation /var/lib/chubby)
	chubby service install --init --listen 127.0.0.1
	refused 1 'edit /var/lib/chubby/chubby.toml' chubby service install --init --listen 0.0.0.0
	refused 1 'already installed' chubby service install --init --data /srv/other
	same "$before" "$(installation /var/lib/chubby)"
}

it_returns_after_every_kill() {
	local folder run
	folder=$(stat -c %i /run/chubby)
	for _ in 1 2 3 4 5 6; do
		run=$(unit InvocationID)
		kill -9 "$(unit MainPID)"
		eventually runs_anew "$run"
	done
	serves_its_data
	same '500ms 0' "$(unit RestartUSec) $(unit StartLimitIntervalUSec)"
	chubby service stop
	refused 1 stopped chubby service status
	chubby service start
	same "$folder" "$(stat -c %i /run/chubby)"
}

a_reload_keeps_the_process() {
	local before
	before=$(unit MainPID)
	echo 'quota = "3GiB"' >>/var/lib/chubby/chubby.toml
	systemctl reload chubby
	eventually sh -c 'chubby status | grep -q "of 3.0 GiB"'
	same "$before" "$(unit MainPID)"
	sed -i '$d' /var/lib/chubby/chubby.toml
}

bad_settings_are_explained() {
	echo 'lisen = "x"' >>/var/lib/chubby/chubby.toml
	refused 64 'no setting "lisen"' chubby service restart
	chubby service status >/dev/null
	kill -9 "$(unit MainPID)"
	eventually refused 1 failing chubby service status
	eventually sh -c 'journalctl -u chubby | grep -q "no setting"'
	sed -i '$d' /var/lib/chubby/chubby.toml
	eventually chubby service status
}

an_upgrade_restarts_only_a_running_service() {
	local run
	chubby service stop
	dpkg -i /test/chubby.deb >/dev/null
	refused 1 stopped chubby service status
	chubby service start
	run=$(unit InvocationID)
	dpkg -i /test/chubby.deb >/dev/null
	runs_anew "$run" >/dev/null
	same /usr/bin/chubby "$(readlink "/proc/$(unit MainPID)/exe")"
}

# principal_of COMMAND... takes a lock through that prefix, and prints whom the cell takes for its holder.
principal_of() { "$@" chubby --timeout 60s lock /who chubby holders --json /who | sed -n 's/.*"principal": *"\([^"]*\)".*/\1/p'; }

users_come_from_the_directory() {
	echo 'carol:*:51234:51234::/:/bin/sh' >/var/lib/extrausers/passwd
	sed -i 's/^passwd:.*/& extrausers/' /etc/nsswitch.conf
	same carol@guest "$(principal_of setpriv --reuid 51234 --regid chubby --clear-groups)"
}

it_knows_its_clients_under_hidepid() {
	mount -o remount,hidepid=2 /proc
	chubby service restart
	same 'root@guest alice@guest' "$(principal_of) $(principal_of as alice)"

	# An older systemd leaves the service the host's /proc.
	printf '[Service]\nBindPaths=/proc\n' >/etc/systemd/system/chubby.service.d/old.conf
	systemctl daemon-reload
	chubby service restart
	same container:0@guest "$(principal_of)"
	eventually sh -c 'journalctl -u chubby | grep -q hidepid'
	groupadd --system seers
	mount -o "remount,hidepid=2,gid=$(getent group seers | cut -d: -f3)" /proc
	chubby service restart
	same 'root@guest alice@guest' "$(principal_of) $(principal_of as alice)"

	rm /etc/systemd/system/chubby.service.d/old.conf
	mount -o remount,hidepid=0,gid=0 /proc
	chubby service restart
}

a_deleted_folder_is_rescued() {
	rm -r /var/lib/chubby
	eventually sh -c 'journalctl -u chubby | grep -q "is saved in /var/lib/chubby-rescue/"'
	refused 2 'Permission denied' as alice ls /var/lib/chubby-rescue
	chubby service stop
	chubby restore /var/lib/chubby-rescue/rescue/*.backup --data /var/lib/chubby --yes 2>/dev/null
	chubby service install
	serves_its_data
	rm -r /var/lib/chubby-rescue/rescue
}

it_returns_after_a_reboot() {
	chubby service status
	serves_its_data
	chubby service stop
	rmdir /run/chubby
	systemd-tmpfiles --create --prefix /run/chubby # as at boot, before any service
	same 'chubby 755' "$(stat -c '%U %a' /run/chubby)"
	chubby service start
}

is_removed() {
	same 'not-found 0' "$(unit LoadState) $(unit MainPID)"
	missing /run/chubby
	missing /etc/tmpfiles.d/chubby.conf
	missing /var/lib/chubby-rescue
	same '' "$(find /etc/systemd -name '*chubby*')"
	same chubby "$(stat -c %U /var/lib/chubby/member/identity.json)"
}

removal_keeps_the_data() {
	dpkg --purge chubby >/dev/null
	is_removed
}

the_rpm_picks_the_data_up() {
	local run
	rpm --install --nodeps /test/chubby.rpm 2>/dev/null
	chubby service install
	serves_its_data
	run=$(unit InvocationID)
	rpm --reinstall --nodeps /test/chubby.rpm 2>/dev/null
	runs_anew "$run" >/dev/null
	rpm --erase chubby
	is_removed
}

it_joins_a_cell_from_odd_paths() {
	local first=(--cell unix:/test/first/chubby.sock --timeout 60s) token before
	dpkg -i /test/chubby.deb >/dev/null
	install -D /usr/bin/chubby "$odd/chubby"
	chubby init --data /test/first --name first --listen 127.0.0.1:7480 --failover-timeout 2s 2>/dev/null
	systemd-run --quiet --unit first --service-type notify chubby serve --data /test/first
	token=$(chubby "${first[@]}" invite replica)
	refused 1 'not the member that this command asks for' chubby service install --join "$token"

	before=$(traces)
	refused 1 'in use' chubby service install --join "$token" --data "$odd/data" --listen 127.0.0.1:7480
	same "$before" "$(traces)"

	local join=("$odd/chubby" service install --join - --data "$odd/data" --failover-timeout 2s --timeout 60s)
	printf '%s\r\n' "$token" | "${join[@]}"
	eventually sh -c 'chubby members | grep -q "^guest .* voter"'
	chubby --timeout 60s put /shared yes
	same yes "$(chubby "${first[@]}" cat /shared)"
	refused 1 '' grep -rF -- "$token" /etc/systemd "$odd/data" "/proc/$(unit MainPID)/"{cmdline,environ}

	before=$(installation "$odd/data")
	echo "$token" | "${join[@]}"
	same "$before" "$(installation "$odd/data")"
}

it_runs_without_a_quorum() {
	systemctl stop first
	chubby service restart
	chubby service status
	refused 69 '' chubby status
}

only_its_own_package_removes_a_service() {
	dpkg --purge chubby >/dev/null
	"$odd/chubby" service status >/dev/null
	"$odd/chubby" service uninstall
	"$odd/chubby" service uninstall
	is_removed
}

first_boot=(the_package_installs_no_service a_failed_install_leaves_nothing one_command_installs_it only_the_group_gets_in
	a_rerun_changes_nothing it_returns_after_every_kill bad_settings_are_explained an_upgrade_restarts_only_a_running_service
	a_reload_keeps_the_process users_come_from_the_directory it_knows_its_clients_under_hidepid a_deleted_folder_is_rescued)
second_boot=(it_returns_after_a_reboot removal_keeps_the_data the_rpm_picks_the_data_up it_joins_a_cell_from_odd_paths
	it_runs_without_a_quorum only_its_own_package_removes_a_service)
declare -n checks=${BOOT}_boot
for check in "${checks[@]}"; do
	echo "--- ${check//_/ } (${SECONDS}s)"
	$check
done
echo "passed: the $BOOT boot (${SECONDS}s)"
