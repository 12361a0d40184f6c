#!/bin/sh
# Runs scripts for a test. Each line in is a script in base64; each line out is its status and output.
# The output goes by a file, so that what a script leaves running does not hold up the answer.
out=/run/agent.out
echo '0 '
while read -r script; do
  rm -f $out
  sh -c "$(echo "$script" | base64 -d)" </dev/null >$out 2>&1
  echo "$? $(base64 -w0 $out)"
done
