//! A program is forked at the crossing for each value, and each fork finds the files as they were there.

use super::{BUILD, Subject, tiny};

/// Each use is reached only if no earlier run has left a trace. The last one is reached only in a fork.
const APP: &str = r#"int main(int count, char **arguments)
{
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
        return *it.c == 0;
    return 0;
}
"#;

fn subject(workload: &str, main: &str) -> Subject {
    let subject = tiny(BUILD, workload);
    let headers = ["fcntl", "stdio", "string", "signal", "sys/file", "sys/mman", "sys/stat", "unistd"]
        .map(|it| format!("#include <{it}.h>\n"));
    let start = headers.concat() + "#include \"tiny.h\"\nstatic struct names it = {\"a\", \"b\", \"c\"};\n";
    subject.project.write("old.log", "earlier\n");
    subject
        .project
        .write("tiny.h", "struct names { char *a, *b, *c; };\nvoid tiny_fill(struct names *it);\n");
    subject.project.write("tiny.c", "#include \"tiny.h\"\nvoid tiny_fill(struct names *it) { (void)it; }\n");
    subject.project.write("app.c", start + main);
    subject
}

/// The field of each crash that the first values find, with a `?` if it does not come again from a fresh start.
fn found(subject: &Subject) -> Vec<String> {
    subject.fuzz("--runs 12 --jobs 1");
    let describe = |it: serde_json::Value| {
        let field = it["plan"]["alterations"][0]["path"].as_str().unwrap().replace("arg1->", "");
        field + if it["reproduces"] == true { "" } else { "?" }
    };
    let mut found = Vec::from_iter(subject.stored().into_values().map(describe));
    found.sort();
    found
}

#[test]
fn a_program_that_writes_files_is_forked_and_no_run_sees_anothers() {
    for log in ["log", "new/log", "old.log", "$TMPDIR/log"] {
        assert_eq!(found(&subject(&format!("mkdir new && ./app {log}"), APP)), ["a", "b", "c?"], "{log}");
    }
}

#[test]
fn a_program_that_a_fork_cannot_stand_for_is_run_from_its_start() {
    let locked = |how: &str| {
        (
            format!("int file = open(\"lock\", O_CREAT | O_RDWR, 0600); {how};"),
            format!("close(file); file = open(\"lock\", O_RDWR); if ({how}) return 0;"),
        )
    };
    let name = "sprintf(name, \"out.%d\", getpid());";
    for (before, after) in [
        locked("lockf(file, F_TLOCK, 0)"),
        locked("flock(file, LOCK_EX)"),
        ("int file = open(\"old.log\", O_RDONLY);".into(), "if (flock(open(\"old.log\", O_RDONLY), LOCK_SH | LOCK_NB)) return 0; close(4); flock(file, LOCK_EX);".into()),
        ("char *done = mmap(0, 1, PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);".into(), "if ((*done)++) return 0;".into()),
        ("alarm(100); char *usual = it.a;".into(), "if (it.a != usual && !alarm(0)) return 0;".into()),
        (format!("char name[32]; {name} creat(name, 0600);"), format!("{name} if (unlink(name)) return 0;")),
        (
            "char first; int file = open(\"old.log\", O_RDONLY);".into(),
            "read(file, &first, 1); dprintf(open(\"old.log\", O_WRONLY), \"X\"); if (first == 'X') return 0;"
                .into(),
        ),
    ] {
        let main = format!(
            "int main(void) {{\n{before}\ntiny_fill(&it);\n{after}\nputs(it.a);\nputs(it.b);\nputs(it.c);\n}}\n"
        );
        assert_eq!(found(&subject("./app", &main)), ["a", "b", "c"], "{before}");
    }
}

#[test]
fn what_a_later_command_makes_of_a_value_is_seen() {
    let save = "FILE *file = fopen(\"saved\", \"w\");";
    for (workload, before, after, status) in [
        ("./app && ./app again", save, "", "0"),
        ("./app && ./app again", "", save, "0"),
        ("./app || ./app again", save, "", "it.b != usual"),
        ("./app; if grep -q AAAA saved; then ./app again; fi", save, "", "0"),
        ("./app && sleep 0.2", save, "if (!fork()) usleep(50000), _exit(*it.b == 0);", "0"),
    ] {
        let main = format!(
            "int main(int count, char **arguments) {{\nchar *usual = it.b;\nif (count > 1) {{\n\
             fread(&it.b, sizeof it.b, 1, fopen(\"saved\", \"r\"));\nreturn puts(it.b) < 0;\n}}\n\
             {before}\ntiny_fill(&it);\n{after}\nfwrite(&it.b, sizeof it.b, 1, file);\nreturn {status};\n}}\n"
        );
        assert_eq!(found(&subject(workload, &main)), ["b"], "{workload} {before}");
    }
}
