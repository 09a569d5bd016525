/* Runs a case that was built as a library, so that its calls are a library's. */
int probe(int argc, char **argv);

int main(int argc, char **argv) { return probe(argc, argv); }
