# Bash completion for warmcell. It asks the program for its subcommands and flags, so that it fits any version.
# shellcheck shell=bash

# The sandboxes whose handles this user has.
_warmcell_ids() {
    local home=${WARMCELL_HOME-} handle
    if [[ -z $home ]]; then
        home=/tmp/warmcell-$EUID
        [[ ! -O ${XDG_RUNTIME_DIR-} ]] || home=$XDG_RUNTIME_DIR/warmcell
        ((EUID)) || home=/run/warmcell
    fi
    for handle in "$home"/handles/*.json; do
        [[ $handle =~ /([0-9a-f]+)\.json$ ]] && echo "${BASH_REMATCH[1]}"
    done
}

# Prints what may follow `warmcell SUBCOMMAND WORD...`, where the last word is being typed.
_warmcell_choices() {
    local help usage word takes_value="" arguments=0
    help=$("$1" "$2" --help 2>/dev/null) || return
    usage=${help%%$'\n\n'*}
    for word in "${@:3:$#-3}"; do
        if [[ $word == -- ]]; then
            return
        elif [[ $word == [=:] ]]; then # bash splits words at these
            takes_value=yes
        elif [[ $takes_value ]]; then
            takes_value=""
        elif [[ $word != -* ]]; then
            ((++arguments))
        elif [[ $help == *$'\n'"  $word "[^\ ]* ]]; then
            takes_value=yes
        fi
    done

    if [[ $takes_value ]]; then
        return
    elif [[ ${!#} == -* ]]; then
        sed -n '/^Options:/,/^$/s/^  \(-[^ ]*\).*/\1/p' <<<"$help"
    elif ((arguments == 0)) && [[ $usage == "Usage: warmcell $2 ID"* ]]; then
        _warmcell_ids
    elif ((arguments == 0)); then # the words that its usage spells out, such as "add"
        tr -s ' ()[]|' '\n' <<<"$usage" | grep -x '[a-z]\+' | grep -vxF -e warmcell -e "$2"
    fi
}

_warmcell() {
    local program=${1/#\~\//$HOME/} at choices subcommands
    subcommands=$("$program" --help 2>/dev/null | sed -n '/^Example:/q; s/^  \([a-z][a-z-]*\) .*/\1/p')
    for ((at = 1; at < COMP_CWORD; at++)); do
        [[ $'\n'$subcommands$'\n' != *$'\n'"${COMP_WORDS[at]}"$'\n'* ]] || break
    done

    if ((at < COMP_CWORD)); then
        choices=$(_warmcell_choices "$program" "${COMP_WORDS[@]:at:COMP_CWORD-at+1}")
    elif [[ $2 == -* ]]; then
        choices="--help --manager --version"
    elif [[ $3 != --manager ]]; then
        choices=$subcommands
    fi
    mapfile -t COMPREPLY < <(compgen -W "${choices-}" -- "$2")
}

# With no choice of ours, bash offers the names of files.
complete -o default -F _warmcell warmcell
