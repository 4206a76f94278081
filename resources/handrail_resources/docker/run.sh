# The first process of a command's container. It runs as root, in whatever sh the image has.
purpose=$1 workdir=$2 user=$3 command=$4
exec 3<&0 4>&2 2>&1 </dev/null
# Nothing else goes to the real stderr. Without it, Handrail knows that it was cut off.
trap 'echo ended >&4' EXIT

# Only the first process of a container is sure that "all" means those in the container.
end_the_others() { [ $$ = 1 ] && kill -9 -1 2>/dev/null; }

refuse() {
    echo "$1"
    exit 125
}

foreign_files() {
    find /workspace -xdev -mindepth 1 ! -user "${owner%:*}" -prune \
        -exec stat -c '/%i:%u:%z' {} + 2>/dev/null
}

# What was another user's, such as a database's folder, stays so. So does root's, if untouched.
hand_back() {
    others=$(foreign_files | while IFS=: read -r inode id changed; do
        [ "$id" = 0 ] || changed=
        case $foreign_before in *"$inode:$id:$changed"*) echo "-o -inum ${inode#/}" ;; esac
    done)
    find /workspace -xdev -mindepth 1 \( -inum 0 $others \) -prune \
        -o ! -user "${owner%:*}" -exec chown -h "$owner" {} + 2>/dev/null
}

if [ "$purpose" = direct ]; then
    for program in find stat chown; do
        command -v $program >/dev/null ||
            refuse "Not run: this image has no $program, so its files would not be the user's."
    done
    # The user made this file, so it shows their ids as any kind of engine maps them.
    owner=$(stat -c %u:%g /.handrail-owner) || exit 125
    foreign_before=$(foreign_files)
fi

# An image that is made for another user keeps its tools in that user's home.
if [ -n "$user" ] && [ -r /etc/passwd ]; then
    while IFS=: read -r name _ id _ _ home _; do
        case $user in "$name" | "$id") [ -d "$home" ] && export HOME="$home" ;; esac
    done </etc/passwd
fi
shell=$(command -v bash || command -v sh)

# A line on stdin says that /workspace is ready. Its end says that Handrail has hung up.
read -r _ <&3 || exit 125
cd "$workdir" 2>/dev/null || refuse "Folder not found in the container: $workdir"
(read -r _ <&3; while :; do end_the_others; sleep 1; done) >/dev/null 2>&1 &
"$shell" -c "$command" 3<&- 4>&-
code=$?
if [ "$purpose" = direct ]; then
    { end_the_others && wait; } 2>/dev/null
    hand_back
fi
exit $code
