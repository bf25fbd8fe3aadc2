# shellcheck shell=bash
# SPDX-License-Identifier: MIT
# Completion for btstrace. Subcommands and options are read from the tool's own --help.

_btstrace_reply() {
  mapfile -t COMPREPLY < <(compgen -W "$1" -- "$cur")
}

# Prints a line "NAME [VALUE]" for each option of the subcommand.
_btstrace_options() {
  "${words[0]}" "${words[1]}" --help 2>/dev/null | awk '/^  -/ {
    sub(/^ +/, ""); sub(/  .*/, "")
    count = split($1, names, ",")
    for (i = 1; i <= count; i++) print names[i], $2
  }'
}

# Completes the value of option $prev.
_btstrace_value() {
  case ${words[1]}:$prev in
    *:--source) _btstrace_reply 'auto translate hardware trap step' ;;
    show:--format) _btstrace_reply 'text jsonl' ;;
    *:-p | *:--pid | *:--attach) _pids ;;
    *:-o | *:--output | *:--binary) _filedir ;;
  esac
}

_btstrace() {
  # shellcheck disable=SC2034  # _init_completion sets them all.
  local cur prev words cword split options index
  _init_completion -s || return

  if ((cword == 1)); then
    _btstrace_reply "--help --version $("${words[0]}" --help 2>/dev/null |
      awk 'listing && /^  [a-z]/ { print $1 } /^Subcommands:/ { listing = 1 }')"
    return
  fi

  # What follows "--" is another command's to complete.
  for ((index = 2; index < COMP_CWORD; index++)); do
    if [[ ${COMP_WORDS[index]} == -- ]]; then
      _command_offset $((index + 1))
      return
    fi
  done

  options=$(_btstrace_options)
  if [[ $'\n'$options == *$'\n'"$prev "[A-Z]* ]]; then
    _btstrace_value
  elif [[ $cur == -* ]]; then
    _btstrace_reply "$(cut -d ' ' -f 1 <<<"$options")"
  else
    _filedir
  fi
}

complete -F _btstrace btstrace
