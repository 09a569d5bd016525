/* Takes the hook into an Apptainer container.
 *
 * A bind of a folder that a node lacks would end the job there. So the binds are added by the
 * container's launcher itself, where it runs, and travel with no variable. */
#pragma once

/* In Apptainer or Singularity, starts it again with the binds and variables. Otherwise returns. */
void enter_container(char **arguments);
