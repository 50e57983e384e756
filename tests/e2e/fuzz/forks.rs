//! A program is forked at the crossing for each value, and each fork finds the files as they were there.

use super::{BUILD, tiny};

/// Each use is reached only if no earlier run has left a trace. The last one is reached only in a fork.
const APP: &str = r#"#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include "tiny.h"

int main(int count, char **arguments)
{
    static struct names it = {"a", "b", "c"};
    struct stat before, after;
    int first = getpid(), log = open(arguments[count - 1], O_WRONLY | O_CREAT | O_APPEND, 0600);
    fstat(log, &before);
    tiny_fill(&it);
    fstat(log, &after);
    if (after.st_size != before.st_size || !after.st_nlink || open("new/lock", O_CREAT | O_EXCL, 0600) < 0)
        return 3;
    dprintf(log, "done\n");
    puts(it.a);
    puts(it.b);
    if (getpid() != first)
        puts(it.c);
    return 0;
}
"#;

#[test]
fn a_program_that_writes_files_is_forked_and_no_run_sees_anothers() {
    for log in ["log", "new/log", "old.log", "$TMPDIR/log"] {
        let subject = tiny(BUILD, &format!("mkdir new && ./app {log}"));
        subject.project.write("old.log", "earlier\n");
        subject
            .project
            .write("tiny.h", "struct names { char *a, *b, *c; };\nvoid tiny_fill(struct names *it);\n");
        subject
            .project
            .write("tiny.c", "#include \"tiny.h\"\nvoid tiny_fill(struct names *it) { (void)it; }\n");
        subject.project.write("app.c", APP);
        subject.fuzz("--runs 30 --jobs 1");
        let describe =
            |it: serde_json::Value| format!("{} {}", it["plan"]["alterations"][0]["path"], it["reproduces"]);
        let mut found = Vec::from_iter(subject.stored().into_values().map(describe));
        found.sort();
        assert_eq!(found, [r#""arg1->a" true"#, r#""arg1->b" true"#, r#""arg1->c" false"#], "{log}");
    }
}
