# Ray starts each worker through `bash -c`, which reads this file first: ray_job.py names it in
# BASH_ENV. If gpuleak does not work on this node, nothing is printed, and the worker runs untraced.

# The worker's own shells must not come here again.
if [ -n "${BASH_BEFORE_GPULEAK-}" ]; then
    BASH_ENV=$BASH_BEFORE_GPULEAK
    [ ! -r "$BASH_ENV" ] || . "$BASH_ENV"
else
    unset BASH_ENV
fi
eval "$(eval "exec $GPULEAK_RAY_JOIN $$")"
unset BASH_BEFORE_GPULEAK GPULEAK_RAY_JOIN
