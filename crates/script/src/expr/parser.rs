//! A precedence-climbing parser, with pgbench's precedences.

use super::Expr;
use super::function::Function;
use super::lexer::{self, Kind, Token};
use super::operator::Operator;
use crate::cursor::Cursor;
use crate::error::{ErrorKind, ScriptError, ScriptResult, quoted};
use crate::limits::EXPRESSION_DEPTH;
use crate::value::{Scalar, out_of_range};
use crate::variables::{DEFAULT_SEED, Slot, Variables};

/// How tightly an operator binds, loosest first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Level {
    Any,
    Or,
    And,
    Not,
    Is,
    Comparison,
    Bits,
    Sum,
    Product,
    Sign,
}

enum Infix {
    Operator(Operator),
    Logic(bool),
    Is,
}

/// An expression and the height of its tree, which bounds the stack that evaluating it takes.
type Parsed = (Expr, usize);

/// Parses the rest of the logical line, and adds each variable that it reads to `reads`, with its line.
pub(crate) fn parse(
    cursor: &mut Cursor,
    variables: &mut Variables,
    reads: &mut Vec<(Slot, usize)>,
) -> ScriptResult<Expr> {
    let token = lexer::next(cursor)?;
    let mut parser = Parser { cursor, variables, reads, token, nesting: 0 };
    let (expr, _) = parser.expression(Level::Any)?;
    match parser.token.kind {
        Kind::End => Ok(expr),
        _ => Err(parser.unexpected("an operator or the end of the line")),
    }
}

struct Parser<'p, 'a> {
    cursor: &'p mut Cursor<'a>,
    variables: &'p mut Variables,
    reads: &'p mut Vec<(Slot, usize)>,
    token: Token<'a>,
    nesting: usize,
}

impl<'a> Parser<'_, 'a> {
    /// Parses an operand, and all operators after it that bind tighter than `floor`.
    fn expression(&mut self, floor: Level) -> ScriptResult<Parsed> {
        self.nesting = deeper(self.nesting)?;
        let (mut left, mut height) = self.operand()?;
        while let Some((infix, level)) = infix(&self.token).filter(|(_, level)| *level > floor) {
            let mut right_side = |parser: &mut Self| {
                parser.advance()?;
                let (right, right_height) = parser.expression(level)?;
                height = height.max(right_height);
                parser.refuse_chained_comparison(level).map(|()| right)
            };
            left = match infix {
                Infix::Operator(operator) => {
                    Expr::Operation(operator, Box::new([left, right_side(self)?]))
                }
                Infix::Logic(decisive) => {
                    Expr::Logic { decisive, sides: Box::new([left, right_side(self)?]) }
                }
                Infix::Is => self.is_test(left)?,
            };
            height = deeper(height)?;
        }
        self.nesting -= 1;
        Ok((left, height))
    }

    fn refuse_chained_comparison(&self, level: Level) -> ScriptResult<()> {
        if level == Level::Comparison && infix(&self.token).is_some_and(|(_, next)| next == level) {
            return Err(self.unexpected("AND or OR between two comparisons"));
        }
        Ok(())
    }

    fn is_test(&mut self, operand: Expr) -> ScriptResult<Expr> {
        let keyword = self.advance()?;
        let (negated, value) = if keyword.is("is") {
            let negated = self.accept("not")?;
            let value = named_constant(&self.token)
                .ok_or_else(|| self.unexpected("NULL, TRUE or FALSE"))?;
            self.advance()?;
            (negated, value)
        } else {
            (keyword.is("notnull"), Scalar::Null)
        };
        let test = Expr::Is(Box::new(operand), value);
        Ok(if negated { Expr::Not(Box::new(test)) } else { test })
    }

    fn operand(&mut self) -> ScriptResult<Parsed> {
        let token = self.token;
        if let Some(constant) = named_constant(&token) {
            return self.leaf(Expr::Constant(constant));
        }
        match token.kind {
            Kind::Number => {
                self.leaf(Expr::Constant(number(token.text).map_err(|error| error.at(token.line))?))
            }
            Kind::Variable => {
                let slot = self.variables.mention(token.text);
                self.reads.push((slot, token.line));
                self.leaf(Expr::Variable(slot))
            }
            _ if self.accept("(")? => {
                let inner = self.expression(Level::Any)?;
                self.expect(")").map(|()| inner)
            }
            _ if self.accept("+")? => self.expression(Level::Sign),
            // The lowest bigint has no positive counterpart to negate.
            _ if self.accept("-")? => match (self.token.kind, self.token.text) {
                (Kind::Number, "9223372036854775808") => {
                    self.leaf(Expr::Constant(Scalar::Int(i64::MIN)))
                }
                _ => self.prefixed(0, Operator::Subtract, Level::Sign),
            },
            _ if self.accept("~")? => self.prefixed(-1, Operator::BitXor, Level::Bits),
            _ if self.accept("not")? => {
                let (operand, height) = self.expression(Level::Not)?;
                Ok((Expr::Not(Box::new(operand)), deeper(height)?))
            }
            _ if self.accept("case")? => self.case(),
            Kind::Word => self.call(),
            _ => Err(self.unexpected("a value")),
        }
    }

    fn leaf(&mut self, expr: Expr) -> ScriptResult<Parsed> {
        self.advance().map(|_| (expr, 1))
    }

    /// A prefix operator is a binary one with a constant on its left.
    fn prefixed(&mut self, left: i64, operator: Operator, level: Level) -> ScriptResult<Parsed> {
        let (operand, height) = self.expression(level)?;
        let sides = Box::new([Expr::Constant(Scalar::Int(left)), operand]);
        Ok((Expr::Operation(operator, sides), deeper(height)?))
    }

    /// Parses one of a node's several children, and raises `height` to that of the tallest.
    fn child(&mut self, height: &mut usize) -> ScriptResult<Expr> {
        let (child, child_height) = self.expression(Level::Any)?;
        *height = child_height.max(*height);
        Ok(child)
    }

    fn case(&mut self) -> ScriptResult<Parsed> {
        let (mut branches, mut height) = (Vec::new(), 0);
        self.expect("WHEN")?;
        loop {
            let condition = self.child(&mut height)?;
            self.expect("THEN")?;
            branches.push((condition, self.child(&mut height)?));
            if !self.accept("when")? {
                break;
            }
        }
        let otherwise = if self.accept("else")? {
            self.child(&mut height)?
        } else {
            Expr::Constant(Scalar::Null)
        };
        self.expect("END")?;
        Ok((Expr::Case { branches, otherwise: Box::new(otherwise) }, deeper(height)?))
    }

    fn call(&mut self) -> ScriptResult<Parsed> {
        let name = self.advance()?;
        if !self.accept("(")? {
            let hint = "Write a variable as :name, and put a comment on a line of its own.";
            return Err(ScriptError::syntax(
                format!("unexpected word {} in expression", quoted(name.text)),
                hint,
            )
            .at(name.line));
        }
        let (mut arguments, mut height) = (Vec::new(), 0);
        if !self.token.is(")") {
            arguments.push(self.child(&mut height)?);
            while self.accept(",")? {
                arguments.push(self.child(&mut height)?);
            }
        }
        self.expect(")")?;
        let function =
            Function::resolve(name.text, arguments.len()).map_err(|error| error.at(name.line))?;
        if function.seed_position() == Some(arguments.len()) {
            arguments.push(Expr::Variable(DEFAULT_SEED));
        }
        Ok((Expr::Call(function, arguments), deeper(height)?))
    }

    fn advance(&mut self) -> ScriptResult<Token<'a>> {
        Ok(std::mem::replace(&mut self.token, lexer::next(self.cursor)?))
    }

    fn accept(&mut self, text: &str) -> ScriptResult<bool> {
        let found = self.token.is(text);
        if found {
            self.advance()?;
        }
        Ok(found)
    }

    fn expect(&mut self, text: &str) -> ScriptResult<()> {
        if self.accept(text)? { Ok(()) } else { Err(self.unexpected(&quoted(text))) }
    }

    fn unexpected(&self, wanted: &str) -> ScriptError {
        let error = match self.token.kind {
            Kind::End => ScriptError::syntax(
                "expression ends too early",
                format!("Add {wanted}, or continue the line with a backslash."),
            ),
            _ => ScriptError::syntax(
                format!("unexpected {} in expression", quoted(self.token.text)),
                format!("Expected {wanted}."),
            ),
        };
        error.at(self.token.line)
    }
}

fn deeper(depth: usize) -> ScriptResult<usize> {
    if depth < EXPRESSION_DEPTH {
        return Ok(depth + 1);
    }
    Err(ScriptError::new(
        ErrorKind::Limit,
        format!("expression is more than {EXPRESSION_DEPTH} levels deep"),
        "Split it over several \\set commands.",
    ))
}

fn infix(token: &Token) -> Option<(Infix, Level)> {
    use Operator::*;
    if token.is("or") {
        return Some((Infix::Logic(true), Level::Or));
    } else if token.is("and") {
        return Some((Infix::Logic(false), Level::And));
    } else if token.is("is") || token.is("isnull") || token.is("notnull") {
        return Some((Infix::Is, Level::Is));
    }
    let operator = Operator::from_symbol(token.text)?;
    let level = match operator {
        Equal | NotEqual | Less | LessOrEqual | Greater | GreaterOrEqual => Level::Comparison,
        BitAnd | BitOr | BitXor | ShiftLeft | ShiftRight => Level::Bits,
        Add | Subtract => Level::Sum,
        Multiply | Divide | Modulo => Level::Product,
    };
    Some((Infix::Operator(operator), level))
}

fn named_constant(token: &Token) -> Option<Scalar> {
    [("null", Scalar::Null), ("true", Scalar::Bool(true)), ("false", Scalar::Bool(false))]
        .into_iter()
        .find_map(|(name, value)| token.is(name).then_some(value))
}

fn number(text: &str) -> ScriptResult<Scalar> {
    if text.bytes().all(|byte| byte.is_ascii_digit()) {
        return text.parse().map(Scalar::Int).map_err(|_| out_of_range(quoted(text)));
    }
    text.parse().ok().filter(|value: &f64| value.is_finite()).map(Scalar::Double).ok_or_else(|| {
        let message = format!("{} is out of range for a double", quoted(text));
        ScriptError::new(ErrorKind::OutOfRange, message, "The largest double is about 1.8e308.")
    })
}
