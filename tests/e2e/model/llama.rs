//! Both protocols against a real `llama-server`. `tests/model/llama` installs it and runs this.

use std::fs::{self, File};
use std::process::{Child, Command};
use std::thread;
use std::time::Duration;

use super::{KEY, User, VARIABLES, assert_says};

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The server, and its address once it has loaded the model.
fn start(user: &User) -> (Server, String) {
    let variable = |name| std::env::var(name).expect("run tests/model/llama");
    let path = user.home.root().join("llama.log");
    let mut command = Command::new(variable("LLAMA_SERVER"));
    command.args(["--host", "127.0.0.1", "--port", "0", "--ctx-size", "4096", "--parallel", "1"]);
    command.args(["--threads", "1", "--seed", "1", "--api-key", KEY, "--model", &variable("LLAMA_MODEL")]);
    let log = File::create(&path).unwrap();
    let mut server = Server(command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap());
    let address = regex::Regex::new(r"listening on (http://127\.0\.0\.1:\d+)\s").unwrap();
    for _ in 0..1200 {
        let log = fs::read_to_string(&path).unwrap();
        if let Some(found) = address.captures(&log) {
            return (server, found[1].into());
        }
        assert!(server.0.try_wait().unwrap().is_none(), "{log}");
        thread::sleep(Duration::from_millis(100));
    }
    panic!("llama-server did not start");
}

#[test]
#[ignore = "needs llama-server and a model: run tests/model/llama"]
fn a_real_server_answers_both_protocols_and_its_replies_are_judged() {
    let owner = User::new("warning");
    let (_server, url) = start(&owner);
    for provider in ["openai", "anthropic"] {
        let mut user = User::new("warning");
        user.variables.extend(VARIABLES.into_iter().zip([provider, &url, "smollm2", KEY].map(String::from)));
        user.configure("reply_tokens = 150\ntimeout = 900");
        let bytes = user.fix(&["--print-prompt"]).stdout.len() as u64;
        // So small a model seldom writes a guard. Whatever it writes, the project must still be whole.
        let result = user.apply(&["--attempts", "2"]);
        println!("{provider}, a prompt of {bytes} bytes: {:#}", result["model"]);
        assert!(!result["model"]["attempts"].as_array().unwrap().is_empty(), "{result:#}");
        assert!(result["model"]["tokens"]["output"].as_u64().unwrap() > 0);
        assert_eq!(user.project.exec("make", &["check"]).status, Some(0));

        user.configure("reply_tokens = 2\ntimeout = 900");
        let result = user.apply(&["--attempts", "1"]);
        assert_says(&result["reason"], "cut off");
        let counted = result["model"]["tokens"]["input"].as_u64().unwrap();
        println!("{provider}: the prompt alone is {counted} tokens");
        assert!((bytes / 5..=bytes / 3).contains(&counted), "{counted} tokens for {bytes} bytes");

        user.variables.insert("CIVGUARD_API_KEY", "another-key".into());
        assert_says(&user.apply(&[])["reason"], "HTTP 401");
    }
}
