# shellcheck shell=bash
# SPDX-License-Identifier: MIT
# Completion for btstrace. Subcommands and options are read from the tool's own --help.

_btstrace_reply() {
  mapfile -t COMPREPLY < <(compgen -W "$1" -- "$cur")
}

# Prints a line "OPTION [VALUE]" for each option in the subcommand's help, $1.
_btstrace_options() {
  awk '/^  -/ {
    sub(/^ +/, ""); sub(/  .*/, "")
    count = split($1, names, ",")
    for (i = 1; i <= count; i++) print names[i], $2
  }' <<<"$1"
}

# Completes the value of option $prev, given the subcommand's help and the name of the value.
_btstrace_value() {
  case $2 in
    PID) _pids ;;
    DIR) _filedir -d ;;
    FILE | PATH) _filedir ;;
    # Where there are choices, the option's description ends with them.
    NAME) _btstrace_reply "$(sed -n "/^  $prev /{N; s/\\n \\{4,\\}/ /; s/\\n.*//; s/,//g; s/.*: //p}" <<<"$1")" ;;
  esac
}

_btstrace() {
  # shellcheck disable=SC2034  # _init_completion sets them all.
  local cur prev words cword split index help value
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

  help=$("${words[0]}" "${words[1]}" --help 2>/dev/null)
  value=$(_btstrace_options "$help" | awk -v option="$prev" '$1 == option { print $2 }')
  if [[ $value ]]; then
    _btstrace_value "$help" "$value"
  elif [[ $cur == -* ]]; then
    _btstrace_reply "$(_btstrace_options "$help" | cut -d ' ' -f 1)"
  else
    _filedir
  fi
}

complete -F _btstrace btstrace
